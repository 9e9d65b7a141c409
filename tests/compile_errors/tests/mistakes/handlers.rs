use flow_runtime::prelude::*;

#[flow_message(streams = ["words"])]
struct Word {
    word: String,
}

#[derive(FlowType)]
struct Name {
    name: String,
}

#[flow_computation(id = "a")]
struct Mistaken {
    #[joined_state("/names")]
    names: Joined<Name>,
    #[output("copies")]
    copies: Stream<Row>,
}

impl RowFunction<Word> for Mistaken {
    fn on_message(&self, word: Message<Word>, out: &mut Output, cx: &Context) -> Result {
        out.emit(self.copies, &Name { name: word.into_inner().word });
        Ok(())
    }
}

impl Mistaken {
    fn write_joined_state(&self, cx: &Context) -> Result {
        *self.names.get(cx)? = None;
        Ok(())
    }
}

fn main() {}
