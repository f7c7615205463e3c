//! The attributes that register functions. The header of `favilla_functions` shows how to use them.

mod function;
mod options;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::{ItemFn, parse_macro_input};

use crate::options::Options;

/// Makes a SQL function of a Rust function that computes one row.
#[proc_macro_attribute]
pub fn function(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, function::expand)
}

/// Registers a function that checks a call's arguments and builds its expression.
#[proc_macro_attribute]
pub fn resolver(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, |options, item| {
        options.allow(&["label", "internal", "aggregate", "window", "generator", "parameters", "lambda"])?;
        let categories =
            [("aggregate", quote!(Aggregate)), ("window", quote!(Window)), ("generator", quote!(Generator))];
        let category = categories.into_iter().find(|(flag, _)| options.has(flag)).map_or(quote!(Scalar), |(_, c)| c);
        let (parameters, lambda, name) = (options.optional("parameters"), options.optional("lambda"), &item.sig.ident);
        let resolver = quote!(__x::Item::Resolver(__x::Resolver {
            category: ::favilla_functions::Category::#category,
            parameters: #parameters,
            lambda: #lambda,
            resolve: #name,
        }));
        Ok(entry(&options.strings, options, item, resolver))
    })
}

/// Registers a function that computes a whole batch.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, |options, item| {
        options.allow(&["prepare"])?;
        let name = &item.sig.ident;
        let factory = if options.has("prepare") { quote!(#name) } else { quote!(|_| Ok(Box::new(#name))) };
        Ok(entry(&options.strings, options, item, quote!(__x::Item::Kernel(#factory))))
    })
}

fn expand(
    options: TokenStream,
    item: TokenStream,
    register: fn(&Options, &mut ItemFn) -> syn::Result<Tokens>,
) -> TokenStream {
    let options = parse_macro_input!(options as Options);
    let mut item = parse_macro_input!(item as ItemFn);
    let registration = register(&options, &mut item).unwrap_or_else(syn::Error::into_compile_error);
    quote!(#item #registration).into()
}

/// Submits `body` to the registry, with the doc comment of `item`.
fn entry(names: &[String], options: &Options, item: &ItemFn, body: Tokens) -> Tokens {
    let docs = item.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let lines = docs.filter_map(|attribute| options::string(&attribute.meta.require_name_value().ok()?.value));
    let doc = lines.map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned()).collect::<Vec<_>>().join("\n");
    let (label, internal) = (options.optional("label"), options.has("internal"));
    quote!(const _: () = {
        use ::favilla_functions::expansion as __x;
        const ENTRY: __x::Entry = __x::Entry {
            names: &[#(#names),*],
            doc: #doc,
            label: #label,
            internal: #internal,
            place: (file!(), line!()),
            item: #body,
        };
        __x::submit!(ENTRY);
    };)
}
