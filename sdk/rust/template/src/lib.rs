use toolcell_guest::{capability, tool};

/// Greets someone by name.
#[tool(query)]
fn greet(
    /// Who to greet.
    name: String,
) -> String {
    format!("Hello, {name}!")
}

capability! {
    description: "What __NAME__ is for, in a sentence.",
    tools: [greet],
    // Ask for what the tools use, such as `toolcell_guest::Need::url("https://api.example.com/", "why")`.
    needs: [],
}
