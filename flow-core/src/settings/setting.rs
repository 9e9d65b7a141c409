/// One value. It is kept as text, since a variable or a flag has no other type.
#[derive(Clone)]
pub struct Setting {
    /// As typed; a list is JSON.
    pub text: String,
    /// The file, variable or flag that it came from.
    pub source: String,
}

/// The environment variable that sets a key.
pub fn variable_of(key: &str) -> String {
    format!("FLOW_{}", key.to_uppercase().replace('.', "__"))
}
