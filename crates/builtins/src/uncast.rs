//! The arguments that Spark does not cast implicitly.

use favilla_functions::prelude::*;

/// Fails unless an argument is one of the choices already. A void one becomes a NULL of the first, and shows as that.
pub fn require(call: &mut Invocation, position: usize, choices: &[Accepts]) -> Result<DataType> {
    if call.data_type(position) != DataType::Null {
        return call.require(position, choices);
    }
    call.args[position].label = "NULL".into();
    call.expect(position, choices)
}

pub fn require_strings(call: &mut Invocation, mut positions: impl Iterator<Item = usize>) -> Result<()> {
    positions.try_for_each(|position| require(call, position, &[Accepts::Type(DataType::String)]).map(drop))
}

// The functions with fixed signatures whose arguments are all of this kind.
#[resolver("soundex", "parse_url", "try_parse_url", "unix_date", "unix_seconds", "unix_millis", "unix_micros")]
fn without_casts(call: &mut Invocation) -> Result<Expr> {
    let given = call.exprs();
    if call.name == "unix_date" && call.args.len() == 1 {
        require(call, 0, &[Accepts::Type(DataType::Date)])?;
    }
    let expr = call.overloads(call.name)?;
    if call.name == "try_parse_url" {
        call.freeze_label();
    }
    for (position, original) in given.into_iter().enumerate() {
        let declared = std::mem::replace(&mut call.args[position].expr, original).data_type().clone();
        require(call, position, &[Accepts::Type(declared)])?;
    }
    Ok(expr)
}
