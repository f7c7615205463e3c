//! Lets the calls that take several groups from one match share it.

use favilla_common::DataType;
use favilla_plan::{Call, Expr, Kind, Node, Plan};
use hashbrown::{HashMap, HashSet};

/// The evaluator computes equal expressions once, so it is enough that each call names the same list of groups.
pub fn share_regex_match(plan: &Plan) -> Option<Plan> {
    let Node::Project(project) = plan.node() else { return None };
    let mut groups = HashMap::<_, HashSet<_>>::new();
    for (_, [text, pattern, group]) in
        project.items.iter().flat_map(|item| item.expr.descendants()).filter_map(extraction)
    {
        groups.entry((text, pattern)).or_default().insert(group);
    }
    groups.retain(|_, taken| taken.len() > 1);
    let mut shared = |expr: &Expr| {
        let (call, [text, pattern, group]) = extraction(expr)?;
        groups.keys().find(|key| **key == (text, pattern))?;
        let named = |name: &str| Kind::Call(Call { name: name.into(), ..call.clone() });
        let (args, list) = (vec![text.clone(), pattern.clone()], DataType::array(DataType::String, false));
        let all = Expr::new(named("regexp_groups"), args, list, expr.nullable()).at(expr.origin());
        Some(expr.rebuilt(named("regexp_group"), vec![all, group.clone()]))
    };
    (!groups.is_empty()).then(|| plan.map_expressions(|expr| expr.replace(&mut shared)))
}

/// A `regexp_extract` of a known group other than the whole match, which is cheaper to find alone.
fn extraction(expr: &Expr) -> Option<(&Call, &[Expr; 3])> {
    let Kind::Call(call) = expr.kind() else { return None };
    let args @ [text, pattern, group] = <&[Expr; 3]>::try_from(expr.args()).ok()?;
    let is_plain = [text, pattern].iter().all(|arg| *arg.data_type() == DataType::String);
    let is_known = pattern.as_literal().is_some() && group.as_literal()?.as_int()? > 0;
    (&*call.name == "regexp_extract" && is_plain && is_known && text.is_deterministic()).then_some((call, args))
}
