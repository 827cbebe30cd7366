//! Write a Toolcell capability as ordinary typed functions.
//!
//! ```ignore
//! use toolcell_guest::{capability, tool};
//!
//! /// Greets someone by name.
//! #[tool(query)]
//! fn greet(name: String) -> String {
//!     format!("Hello, {name}!")
//! }
//!
//! capability! { description: "Greetings", tools: [greet] }
//! ```
//!
//! A tool may return a `String` (text), `()`, an [`Output`], or any type that is `Serialize` and
//! `JsonSchema` (structured output), each also inside a `Result`. Files and variables are `std::fs`
//! and `std::env`; see also [`http`] and [`keyvalue`].

mod call;
mod failure;
mod function;
pub mod http;
pub mod keyvalue;
mod need;
mod output;

pub use call::{Caller, Folder, caller, folders, progress};
pub use failure::{Failure, Result};
pub use need::Need;
pub use output::Output;
pub use toolcell_guest_macros::tool;

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde};

    pub use self::bindings::exports::toolcell::capability::provider::{self, Kind};
    pub use crate::function::{Function, Tool, describe, invoke};

    pub mod bindings {
        wit_bindgen::generate!({
            path: "wit",
            inline: "
                package toolcell:guest;
                world guest {
                    include toolcell:capability/capability@0.1.0;
                    import wasi:keyvalue/store@0.2.0-draft;
                }
            ",
            world: "toolcell:guest/guest",
            generate_all,
            pub_export_macro: true,
            export_macro_name: "__export",
            default_bindings_module: "::toolcell_guest::__private::bindings",
        });
    }
}

/// Exports the tools, once in a crate. `needs` is optional, and lists [`Need`]s.
#[macro_export]
macro_rules! capability {
    (description: $description:expr, tools: [$($tool:path),* $(,)?] $(, needs: [$($need:expr),* $(,)?])? $(,)?) => {
        const _: () = {
            use $crate::__private::provider;

            struct Capability;

            impl provider::Guest for Capability {
                fn describe() -> provider::Manifest {
                    let package = (env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
                    $crate::__private::describe(package, $description, &[$(&<$tool>::tool()),*], &[$($($need),*)?])
                }

                fn invoke(name: String, input: String) -> ::core::result::Result<provider::Output, provider::Failure> {
                    $crate::__private::invoke(&[$(&<$tool>::tool()),*], &name, &input)
                }
            }

            $crate::__private::bindings::__export!(Capability);
        };
    };
}
