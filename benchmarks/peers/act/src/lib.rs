//! The echo tool, for ACT.

use act_sdk::prelude::*;

#[act_component]
mod component {
    use super::*;

    #[act_tool(description = "Returns its text.", read_only)]
    fn echo(text: String) -> ActResult<String> {
        Ok(text)
    }
}
