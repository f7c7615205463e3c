//! Parses an attribute's arguments: strings, then flags and `key = value` pairs.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Expr, ExprLit, Ident, Lit, LitStr, Token};

#[derive(Default)]
pub struct Options {
    pub strings: Vec<String>,
    keys: Vec<(Ident, Option<Expr>)>,
}

impl Parse for Options {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let mut options = Self::default();
        while !input.is_empty() {
            if input.peek(LitStr) {
                options.strings.push(input.parse::<LitStr>()?.value());
            } else {
                let key = input.parse()?;
                let value = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
                options.keys.push((key, value));
            }
            input.parse::<Option<Token![,]>>()?;
        }
        if options.strings.is_empty() {
            return Err(syn::Error::new(Span::call_site(), "expected a name or a signature in quotes"));
        }
        Ok(options)
    }
}

impl Options {
    pub fn allow(&self, known: &[&str]) -> syn::Result<()> {
        match self.keys.iter().find(|(key, _)| !known.iter().any(|name| key == name)) {
            Some((key, _)) => Err(syn::Error::new(key.span(), format!("expected one of {}", known.join(", ")))),
            None => Ok(()),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.keys.iter().any(|(key, _)| key == name)
    }

    pub fn value(&self, name: &str) -> Option<&Expr> {
        self.keys.iter().find(|(key, _)| key == name)?.1.as_ref()
    }

    /// The names in a value such as `"a, b"`.
    pub fn list(&self, name: &str) -> Vec<String> {
        let text = self.value(name).and_then(string);
        text.iter().flat_map(|text| text.split(',')).map(|item| item.trim().to_owned()).collect()
    }

    /// The value as an expression of type `Option`.
    pub fn optional(&self, name: &str) -> TokenStream {
        self.value(name).map_or(quote!(None), |value| quote!(Some(#value)))
    }
}

pub fn string(expr: &Expr) -> Option<String> {
    if let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = expr { Some(text.value()) } else { None }
}
