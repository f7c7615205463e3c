//! Expands `#[function]`: the Rust parameters and result decide which row loop runs, and how it calls the function.
//!
//! Signatures stay text, which the registry parses, so that each function compiles to one small loop.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Expr, FnArg, GenericArgument, ItemFn, PatType, PathArguments, ReturnType, Token, Type};

use crate::options::Options;

/// What the Rust parameters contribute to the kernel.
#[derive(Default)]
struct Pieces {
    /// Statements that run once for each call in a plan.
    once: Vec<TokenStream>,
    /// Statements that bind the parameters that are not SQL arguments, for each batch.
    context: Vec<TokenStream>,
    readers: Vec<TokenStream>,
    arguments: Vec<TokenStream>,
    /// The positions of the SQL arguments whose NULL gives NULL.
    strict: Vec<usize>,
    settings: Vec<Expr>,
    writes: bool,
    prepares: bool,
}

pub fn expand(options: &Options, item: &mut ItemFn) -> syn::Result<TokenStream> {
    options.allow(&["alias", "try_alias", "label", "ansi", "nullable", "internal"])?;
    let mut pieces = Pieces::default();
    for input in &mut item.sig.inputs {
        let FnArg::Typed(parameter) = input else { return Err(Error::new_spanned(input, "expected a parameter")) };
        pieces.add(parameter)?;
    }
    let (mut names, mut signatures) = (vec![], vec![]);
    for signature in &options.strings {
        let (name, rest) = signature.split_at(signature.find('(').unwrap_or_default());
        if name.is_empty() || !rest.contains(") -> ") || names.first().is_some_and(|first| first != name) {
            return Err(Error::new_spanned(&item.sig.ident, "expected `name(types) -> type`, with one name"));
        }
        names = vec![name.to_owned()];
        signatures.push(rest);
    }
    let try_names = options.list("try_alias");
    names.extend(options.list("alias").into_iter().chain(try_names.clone()));

    let Pieces { once, context, readers, arguments, strict, settings, writes, prepares } = pieces;
    let (function, ansi) = (&item.sig.ident, options.has("ansi"));
    let output = if let ReturnType::Type(_, output) = &item.sig.output { Some(&**output) } else { None };
    let fallible = output.and_then(|output| inside(output, "Result"));
    let optional = fallible.or(output).and_then(|output| inside(output, "Option")).is_some();
    let mut row = quote!(#function(#(#arguments),*));
    row = match (fallible.is_some(), optional) {
        (true, true) => row,
        (true, false) => quote!(#row.map(Some)),
        (false, true) => quote!(Ok(#row)),
        (false, false) if writes => quote!({ #row; Ok(Some(())) }),
        (false, false) => quote!(Ok(Some(#row))),
    };
    if ansi || !try_names.is_empty() {
        row = quote!(::favilla_functions::rows::tolerate(__args, #ansi, #row));
    }
    let (run, out) = if writes { (quote!(write), quote!(, __out)) } else { (quote!(collect), quote!()) };
    let nullable = match options.value("nullable").map(|value| value.to_token_stream().to_string()).as_deref() {
        Some("always") => quote!(Always),
        Some("never") => quote!(Never),
        None if optional => quote!(Always),
        None if ansi => quote!(UnlessAnsi),
        None | Some("arguments") => quote!(Arguments),
        Some(_) => return Err(Error::new_spanned(function, "`nullable` is always, never or arguments")),
    };
    let arity = readers.len();
    let (all_strict, fallible) = (strict.len() == arity, fallible.is_some() || prepares);
    let overloads = quote!(__x::Item::Overloads(__x::Overloads {
        signatures: &[#(#signatures),*],
        try_names: &[#(#try_names),*],
        arity: #arity,
        strict: #all_strict,
        fallible: #fallible,
        nullable: __x::Nullable::#nullable,
        settings: &[#(|| #settings.key()),*],
        kernel: |__call| {
            #(#once)*
            Ok(Box::new(move |__args| {
                #(#context)*
                #(#readers)*
                ::favilla_functions::rows::#run(__args, __args.nulls_of(&[#(#strict),*]), |__row #out| #row)
            }))
        },
    }));
    // The settings are read in the order of their parameters, after the SQL arguments.
    Ok(crate::entry(&names, options, item, quote!({ const __ARITY: usize = #arity; #overloads })))
}

impl Pieces {
    fn add(&mut self, parameter: &mut PatType) -> syn::Result<()> {
        let setting = take_attribute(&mut parameter.attrs, "setting")?;
        let prepare = take_attribute(&mut parameter.attrs, "prepare")?;
        let (name, rust_type) = (&parameter.pat, &*parameter.ty);
        let context = if let Some([key]) = setting.as_deref() {
            let index = self.settings.len();
            self.once.push(quote!(let #name: #rust_type = __x::captured_setting(__call, __ARITY + #index)?;));
            self.settings.push(key.clone());
            Some(quote!(Clone::clone(&#name)))
        } else {
            let field = match last_name(rust_type).as_deref() {
                Some("Zone") if prepare.is_none() => Some(quote!(__args.zone)),
                Some("Semantics") => Some(quote!(__args.semantics)),
                Some("EvalMode") => Some(quote!(__args.mode())),
                Some("Args") => Some(quote!(__args)),
                _ => None,
            };
            self.context.extend(field.iter().map(|field| quote!(let #name = #field;)));
            field.map(|_| quote!(#name))
        };
        if let Some(argument) = context {
            self.arguments.push(argument);
        } else if matches!(rust_type, Type::Reference(reference) if reference.mutability.is_some()) {
            self.writes = true;
            self.arguments.push(quote!(__out));
        } else {
            self.add_sql_argument(rust_type, prepare.as_deref());
        }
        Ok(())
    }

    fn add_sql_argument(&mut self, rust_type: &Type, prepare: Option<&[Expr]>) {
        let position = self.readers.len();
        let (reader, cache) = (format_ident!("__reader{position}"), format_ident!("__cache{position}"));
        if inside(rust_type, "Option").is_none() {
            self.strict.push(position);
        }
        if let Some([prepare, extra @ ..]) = prepare {
            self.prepares = true;
            self.once.push(quote!(let #cache = ::favilla_functions::rows::Prepared::default();));
            self.readers.push(quote!(let mut #reader = #cache.reader(__args, #position);));
            self.arguments.push(quote!(#reader.get(__row, |__text| #prepare(__text #(, #extra)*))?));
        } else {
            self.readers.push(quote!(let #reader = __args.reader(#position);));
            self.arguments.push(quote!(#reader.get(__row)));
        }
    }
}

/// Removes the attribute `name`, which only this macro understands, and returns its arguments.
fn take_attribute(attributes: &mut Vec<Attribute>, name: &str) -> syn::Result<Option<Vec<Expr>>> {
    let Some(position) = attributes.iter().position(|attribute| attribute.path().is_ident(name)) else {
        return Ok(None);
    };
    let arguments = attributes.remove(position).parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
    Ok(Some(arguments.into_iter().collect()))
}

fn last_name(rust_type: &Type) -> Option<String> {
    match rust_type {
        Type::Reference(reference) => last_name(&reference.elem),
        Type::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

/// The `T` of `wrapper<T>`.
fn inside<'a>(rust_type: &'a Type, wrapper: &str) -> Option<&'a Type> {
    let Type::Path(path) = rust_type else { return None };
    let segment = path.path.segments.last().filter(|segment| segment.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}
