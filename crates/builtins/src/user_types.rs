//! The one function of user-defined types.

use favilla_functions::prelude::*;

/// A value of a user-defined type, as the type that it is stored as. Only Python can make such a value.
///
/// ```sql
/// SELECT unwrap_udt(NULL); -- NULL
/// ```
#[resolver("unwrap_udt")]
fn unwrap_udt(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    match call.data_type(0) {
        DataType::UserDefined(user) => Ok(call.build("as_stored", user.stored.clone(), call.any_nullable())),
        DataType::Null => Ok(call.expr(0).clone()),
        _ => Err(call.unexpected_type(0, "\"USERDEFINEDTYPE\"")),
    }
}

#[kernel("as_stored")]
fn as_stored(args: &Args) -> Result<ArrayRef> {
    args.array(0)
}
