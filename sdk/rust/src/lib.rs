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
mod extensions;
mod failure;
mod function;
pub mod http;
pub mod keyvalue;
mod need;
mod output;

pub use call::{Caller, Folder, caller, folders, progress};
pub use extensions::{Body, Messages};
pub use failure::{Failure, Result};
pub use need::Need;
pub use output::Output;
pub use toolcell_guest_macros::{prompt, resource, tool};

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use {schemars, serde};

    pub use self::bindings::exports::toolcell::capability::provider::{self, Kind};
    pub use crate::function::{Function, Tool, describe, invoke};

    pub mod extensions {
        wit_bindgen::generate!({
            path: "wit",
            world: "toolcell:capability/extensions@0.1.0",
            pub_export_macro: true,
            export_macro_name: "__export_extensions",
            default_bindings_module: "::toolcell_guest::__private::extensions",
        });

        pub use self::exports::toolcell::capability::{completions, prompts, resources};
        pub use crate::extensions::{
            Entry, arguments, complete, describe_prompts, describe_resources, parameters, read, render,
        };
    }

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

/// Exports the tools, once in a crate. `needs`, which lists [`Need`]s, `resources` and `prompts` are optional.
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
    (
        description: $description:expr, tools: [$($tool:path),* $(,)?] $(, needs: [$($need:expr),* $(,)?])?
        $(, resources: [$($resource:path),* $(,)?])? $(, prompts: [$($prompt:path),* $(,)?])? $(,)?
    ) => {
        $crate::capability! { description: $description, tools: [$($tool),*] $(, needs: [$($need),*])? }

        const _: () = {
            use ::std::result::Result;

            use $crate::__private::extensions::{self as sdk, completions, prompts, resources};

            struct Extensions;

            impl Extensions {
                const RESOURCES: &[sdk::Entry<$crate::Body>] = &[$($(<$resource>::ENTRY),*)?];
                const PROMPTS: &[sdk::Entry<$crate::Messages>] = &[$($(<$prompt>::ENTRY),*)?];
            }

            impl resources::Guest for Extensions {
                fn describe() -> Vec<resources::Entry> {
                    sdk::describe_resources(Self::RESOURCES)
                }

                fn read(name: String, variables: String) -> Result<resources::Body, resources::Failure> {
                    sdk::read(Self::RESOURCES, &name, &variables)
                }
            }

            impl prompts::Guest for Extensions {
                fn describe() -> Vec<prompts::Entry> {
                    sdk::describe_prompts(Self::PROMPTS)
                }

                fn render(name: String, arguments: String) -> Result<Vec<prompts::Message>, prompts::Failure> {
                    sdk::render(Self::PROMPTS, &name, &arguments)
                }
            }

            impl completions::Guest for Extensions {
                fn complete(target: completions::Target, argument: String, typed: String, _: String) -> Vec<String> {
                    sdk::complete(Self::RESOURCES, Self::PROMPTS, &target, &argument, &typed)
                }
            }

            sdk::__export_extensions!(Extensions);
        };
    };
}
