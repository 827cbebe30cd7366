//! A function's parameters as a struct that JSON can fill.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, Pat, Result, ReturnType, Type};

pub(crate) struct Function {
    pub ident: Ident,
    pub name: String,
    pub description: String,
    /// The function, and the struct of the same name.
    pub items: TokenStream,
    /// A closure from that struct to the function's result, as a `Result`.
    pub run: TokenStream,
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

pub(crate) fn parse(function: TokenStream) -> Result<Function> {
    let mut function: ItemFn = syn::parse2(function)?;
    let (ident, visibility, description) =
        (function.sig.ident.clone(), function.vis.clone(), doc_comment(&function.attrs));
    if description.trim().is_empty() {
        return Err(Error::new_spanned(&ident, "give it a doc comment: that is what the model reads"));
    }
    let (mut fields, mut names) = (Vec::new(), Vec::new());
    for parameter in &mut function.sig.inputs {
        let FnArg::Typed(parameter) = parameter else {
            return Err(Error::new_spanned(parameter, "this must be a free function"));
        };
        let (Pat::Ident(pattern), false) = (&*parameter.pat, matches!(*parameter.ty, Type::Reference(_))) else {
            return Err(Error::new_spanned(parameter, "a parameter is a name with an owned type, like `text: String`"));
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
    let items = quote! {
        #function

        // A type may share a function's name, so whoever can name the one can name the other.
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #[derive(::toolcell_guest::__private::serde::Deserialize, ::toolcell_guest::__private::schemars::JsonSchema)]
        #[serde(crate = "::toolcell_guest::__private::serde", deny_unknown_fields)]
        #[schemars(crate = "::toolcell_guest::__private::schemars")]
        #visibility struct #ident { #(#fields),* }
    };
    Ok(Function {
        name: ident.unraw().to_string(),
        ident,
        description,
        items,
        run: quote!(|Self { #(#names),* }| #call),
    })
}
