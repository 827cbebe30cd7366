//! The attributes `#[tool]`, `#[resource]` and `#[prompt]`. Use them through `toolcell-guest`.

mod extension;
mod function;

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{Error, LitStr, Result};

use self::function::Function;

/// Makes a function a tool: `#[tool(query)]`, `#[tool(action)]` or `#[tool(job)]`.
///
/// It may add `destructive`, `name = "…"`, `title = "…"` and `record = "…"`. The function's doc
/// comment describes the tool. Its parameters are the arguments, and take doc comments and
/// `#[serde]` and `#[schemars]` attributes as a struct's fields do.
#[proc_macro_attribute]
pub fn tool(options: proc_macro::TokenStream, function: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(options.into(), function.into()).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a function a resource: `#[resource(uri = "notes://{id}")]`, with a `String` parameter for each variable.
///
/// It returns text or bytes, and may add `mime_type = "…"`, `name = "…"`, `title = "…"` and `complete = function`.
#[proc_macro_attribute]
pub fn resource(options: proc_macro::TokenStream, function: proc_macro::TokenStream) -> proc_macro::TokenStream {
    extension::expand(true, options.into(), function.into()).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a function a prompt, whose parameters are each a `String` or an `Option<String>`.
///
/// It returns text or `Messages`, and may add `name = "…"`, `title = "…"` and `complete = function`.
#[proc_macro_attribute]
pub fn prompt(options: proc_macro::TokenStream, function: proc_macro::TokenStream) -> proc_macro::TokenStream {
    extension::expand(false, options.into(), function.into()).unwrap_or_else(Error::into_compile_error).into()
}

#[derive(Default)]
struct Options {
    kind: Option<TokenStream>,
    destructive: bool,
    name: Option<String>,
    title: String,
    record: String,
}

fn parse_options(written: TokenStream) -> Result<Options> {
    let mut options = Options::default();
    let parser = syn::meta::parser(|meta| {
        let text = || Ok::<_, Error>(meta.value()?.parse::<LitStr>()?.value());
        match meta.path.require_ident()?.to_string().as_str() {
            "query" => options.kind = Some(quote!(Query)),
            "action" => options.kind = Some(quote!(Action)),
            "job" => options.kind = Some(quote!(Job)),
            "destructive" => options.destructive = true,
            "name" => options.name = Some(text()?),
            "title" => options.title = text()?,
            "record" => options.record = text()?,
            _ => return Err(meta.error("expected query, action, job, destructive, name, title or record")),
        }
        Ok(())
    });
    parser.parse2(written)?;
    Ok(options)
}

fn expand(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let Options { kind, destructive, name, title, record } = parse_options(options)?;
    let Function { ident, name: own_name, description, items, run } = function::parse(function)?;
    let kind = kind.ok_or_else(|| {
        Error::new_spanned(&ident, "say what the tool may do: #[tool(query)], #[tool(action)] or #[tool(job)]")
    })?;
    let name = name.unwrap_or(own_name);
    Ok(quote! {
        #items

        impl #ident {
            #[doc(hidden)]
            pub fn tool() -> impl ::toolcell_guest::__private::Tool {
                ::toolcell_guest::__private::Function {
                    name: #name,
                    description: #description,
                    kind: ::toolcell_guest::__private::Kind::#kind,
                    destructive: #destructive,
                    title: #title,
                    record: #record,
                    run: #run,
                }
            }
        }
    })
}
