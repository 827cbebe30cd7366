//! `#[resource]` and `#[prompt]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::{Error, LitStr, Path, Result};

use crate::function::{self, Function};

pub(crate) fn expand(is_resource: bool, options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let Function { ident, mut name, description, items, run } = function::parse(function)?;
    let (mut title, mut uri, mut mime_type) = (String::new(), String::new(), String::new());
    let mut complete = quote!(|_, _| ::std::vec::Vec::new());
    let parser = syn::meta::parser(|meta| {
        let text = || Ok::<_, Error>(meta.value()?.parse::<LitStr>()?.value());
        match meta.path.require_ident()?.to_string().as_str() {
            "name" => name = text()?,
            "title" => title = text()?,
            "complete" => complete = meta.value()?.parse::<Path>()?.into_token_stream(),
            "uri" if is_resource => uri = text()?,
            "mime_type" if is_resource => mime_type = text()?,
            _ => return Err(meta.error("expected name, title, complete, or for a resource uri or mime_type")),
        }
        Ok(())
    });
    parser.parse2(options)?;
    if is_resource && uri.is_empty() {
        return Err(Error::new_spanned(&ident, "say where it is: #[resource(uri = \"notes://today\")]"));
    }
    let (sdk, returned) =
        (quote!(::toolcell_guest::__private::extensions), if is_resource { quote!(Body) } else { quote!(Messages) });
    Ok(quote! {
        #items

        impl #ident {
            #[doc(hidden)]
            pub const ENTRY: #sdk::Entry<::toolcell_guest::#returned> = #sdk::Entry {
                name: #name,
                description: #description,
                title: #title,
                uri: #uri,
                mime_type: #mime_type,
                schema: #sdk::parameters::<Self>,
                run: |input| #sdk::arguments(input).and_then(#run).map(::core::convert::Into::into),
                complete: #complete,
            };
        }
    })
}
