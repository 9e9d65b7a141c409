/// The configuration in force, as a companion's environment.
#[derive(Default)]
pub struct Environment {
    pub plain: Vec<(String, String)>,
    pub secret: Vec<(String, String)>,
}
