//! The `#[tool]` attribute. Use it through `toolcell-guest`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, ItemFn, Lit, LitStr, Pat, Result, ReturnType, Type};

/// Makes a function a tool: `#[tool(query)]`, `#[tool(action)]` or `#[tool(job)]`.
///
/// It may add `destructive`, `name = "…"`, `title = "…"` and `record = "…"`. The function's doc
/// comment describes the tool. Its parameters are the arguments, and take doc comments and
/// `#[serde]` and `#[schemars]` attributes as a struct's fields do.
#[proc_macro_attribute]
pub fn tool(options: proc_macro::TokenStream, function: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(options.into(), function.into()).unwrap_or_else(Error::into_compile_error).into()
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

fn doc_comment(attributes: &[Attribute]) -> String {
    let docs = attributes.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
        _ => None,
    });
    lines.map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned()).collect::<Vec<_>>().join("\n")
}

fn returns_result(output: &ReturnType) -> bool {
    let ReturnType::Type(_, returned) = output else { return false };
    matches!(&**returned, Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == "Result"))
}

fn expand(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let Options { kind, destructive, name, title, record } = parse_options(options)?;
    let mut function: ItemFn = syn::parse2(function)?;
    let (ident, visibility) = (function.sig.ident.clone(), function.vis.clone());
    let kind = kind.ok_or_else(|| {
        Error::new_spanned(&ident, "say what the tool may do: #[tool(query)], #[tool(action)] or #[tool(job)]")
    })?;
    let (name, description) = (name.unwrap_or_else(|| ident.unraw().to_string()), doc_comment(&function.attrs));
    if description.trim().is_empty() {
        return Err(Error::new_spanned(&ident, "give the tool a doc comment: it is what the model reads"));
    }
    let (mut fields, mut names) = (Vec::new(), Vec::new());
    for parameter in &mut function.sig.inputs {
        let FnArg::Typed(parameter) = parameter else {
            return Err(Error::new_spanned(parameter, "a tool is a free function"));
        };
        let (Pat::Ident(pattern), false) = (&*parameter.pat, matches!(*parameter.ty, Type::Reference(_))) else {
            return Err(Error::new_spanned(
                parameter,
                "a tool's parameter is a name with an owned type, like `text: String`",
            ));
        };
        let (attributes, name, ty) = (std::mem::take(&mut parameter.attrs), &pattern.ident, &parameter.ty);
        fields.push(quote!(#(#attributes)* #name: #ty));
        names.push(name.clone());
    }
    let call = quote!(#ident(#(#names),*));
    let call = if returns_result(&function.sig.output) {
        quote!(#call.map_err(::core::convert::Into::into))
    } else {
        quote!(Ok(#call))
    };
    Ok(quote! {
        #function

        // A type may share a function's name, so whoever can name the one can name the other.
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #[derive(::toolcell_guest::__private::serde::Deserialize, ::toolcell_guest::__private::schemars::JsonSchema)]
        #[serde(crate = "::toolcell_guest::__private::serde", deny_unknown_fields)]
        #[schemars(crate = "::toolcell_guest::__private::schemars")]
        #visibility struct #ident { #(#fields),* }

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
                    run: |Self { #(#names),* }| #call,
                }
            }
        }
    })
}
