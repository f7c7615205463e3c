//! What SQL cannot reach: failing tasks, no memory at all, and joins checked against a naive model.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use favilla_common::value::batch_of;
use favilla_common::{DataType, Result, Value};
use favilla_events::meter;
use favilla_functions::random::XorShift;
use favilla_plan::{Column, Comparison, Expr, JoinKind, LocalData, Side, SortKey, SortOrder};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::{Itertools, iproduct};
use parking_lot::Mutex;

use crate::batches::schema_of;
use crate::errors::spill_failed;
use crate::join::{Join, JoinKey, JoinSpec, Keeps};
use crate::memory::{self, Tier};
use crate::tasks::Query;
use crate::{Pipeline, exchange, leaves, sort};

type Row = Vec<Value>;

fn query(max_task_failures: usize, budget: Option<usize>) -> Arc<Query> {
    budget.into_iter().for_each(crate::memory::tests::limit_region);
    Arc::new(Query {
        slots: 2,
        max_task_failures,
        has_all_partitions: true,
        disk: crate::disk::Disk::new(&Default::default()),
        counters: Arc::default(),
        tracker: Default::default(),
        report: None,
    })
}

async fn rows(input: Pipeline, query: &Arc<Query>) -> Result<Vec<Row>> {
    let batches: Vec<RecordBatch> = query.gather(input).open(0).try_collect().await?;
    let row = |batch: &RecordBatch, row| batch.columns().iter().map(|column| Value::from_array(column, row)).collect();
    Ok(batches.iter().flat_map(|batch| (0..batch.num_rows()).map(|i| row(batch, i))).collect())
}

fn table(columns: &[Column], rows: &[Row], partitions: usize) -> Pipeline {
    let batch = batch_of(&columns.iter().map(Column::field).collect_vec(), rows).unwrap();
    leaves::local(LocalData([batch].into()), schema_of(columns), partitions)
}

/// The first attempt at each partition fails after it has given all of its rows.
fn flaky(input: Pipeline) -> Pipeline {
    let tried = Mutex::new(HashSet::new());
    Pipeline::new(input.schema.clone(), input.partitions, move |partition| {
        let failure = tried.lock().insert(partition).then(|| Err(spill_failed("a test", "nowhere", "it says so")));
        input.open(partition).chain(stream::iter(failure)).boxed()
    })
}

#[tokio::test]
async fn retried_tasks_repeat_no_row() {
    let query = query(2, None);
    let shuffled = exchange::routed(flaky(leaves::range(0, 30_000, 1, 3)), crate::routing::round_robin(5), 5, &query);
    let found = rows(flaky(shuffled), &query).await.unwrap();
    assert!(found.iter().map(|row| row[0].as_int().unwrap()).sorted().eq(0..30_000));
}

#[tokio::test]
async fn without_retries_the_first_failure_ends_the_query() {
    let error = rows(flaky(leaves::range(0, 10, 1, 2)), &query(1, None)).await.unwrap_err();
    assert!(error.is("FAVILLA_SPILL_FAILED"));
}

#[tokio::test]
async fn a_panic_is_an_internal_error() {
    let (query, range) = (query(1, None), leaves::range(0, 10, 1, 2));
    let broken = range.clone().map(range.schema, |_, _| panic!("the reason"));
    let error = rows(exchange::routed(broken, crate::routing::round_robin(3), 3, &query), &query).await.unwrap_err();
    assert!(error.is("INTERNAL_ERROR") && error.message.contains("the reason"));
}

#[tokio::test]
async fn a_global_sort_needs_no_room_for_its_exchanges() {
    let (query, column) = (query(1, Some(0)), Column::new("id", DataType::Long, false));
    let (keys, columns) = ([SortKey { expr: Expr::column(&column), order: SortOrder::DESCENDING }], [column]);
    let ranges = exchange::by_range(leaves::range(0, 50_000, 1, 3), &columns, &keys, 7, &query).unwrap();
    let sorted = rows(sort::sort(ranges, &columns, &keys, None, &query).unwrap(), &query).await.unwrap();
    assert!(sorted.iter().map(|row| row[0].as_int().unwrap()).eq((0..50_000).rev()));
    assert_eq!(memory::held(Tier::Execution), 0);
}

#[tokio::test]
async fn a_query_without_a_report_is_metered_to_the_task_that_runs_it() {
    let query = query(1, Some(0));
    let shuffled = exchange::routed(leaves::range(0, 30_000, 1, 3), crate::routing::round_robin(5), 5, &query);
    let (found, metrics) = meter::measure(rows(shuffled, &query)).await;
    assert_eq!((found.unwrap().len(), metrics.input_rows), (30_000, 30_000));
    assert!(metrics.disk_spill_bytes > 0);
    assert_eq!((metrics.shuffle_write_rows, metrics.shuffle_read_rows, metrics.stage_wait_time), (0, 0, 0));
}

/// Each side has two keys and a value. The residual condition is `left.value < right.value`.
fn naive_join(left: &[Row], right: &[Row], kind: &JoinKind, keys: usize, null_safe: bool, residual: bool) -> Vec<Row> {
    let matches = |l: &Row, r: &Row| {
        (0..keys).all(|i| l[i] == r[i] && (null_safe || !l[i].is_null()))
            && (!residual || l[2].as_int() < r[2].as_int())
    };
    let (nulls, has_partner) = (vec![Value::Null; 3], |l: &Row| right.iter().any(|r| matches(l, r)));
    let pairs = iproduct!(left, right).filter(|(l, r)| matches(l, r)).map(|(l, r)| [&l[..], r].concat());
    let left_only = left.iter().filter(|l| !has_partner(l)).map(|l| [&l[..], &nulls].concat());
    let right_only = right.iter().filter(|r| !left.iter().any(|l| matches(l, r))).map(|r| [&nulls[..], r].concat());
    match kind {
        JoinKind::Inner => pairs.collect(),
        JoinKind::Left => pairs.chain(left_only).collect(),
        JoinKind::Right => pairs.chain(right_only).collect(),
        JoinKind::Full => pairs.chain(left_only).chain(right_only).collect(),
        JoinKind::Semi | JoinKind::Anti => {
            left.iter().filter(|l| has_partner(l) == (*kind == JoinKind::Semi)).cloned().collect()
        }
        JoinKind::Mark(_) => left.iter().map(|l| [&l[..], &[has_partner(l).into()]].concat()).collect(),
    }
}

#[tokio::test]
async fn every_join_agrees_with_a_naive_one_although_its_tasks_fail() {
    let mark = Column::new("mark", DataType::Boolean, false);
    let kinds = [
        JoinKind::Inner,
        JoinKind::Left,
        JoinKind::Right,
        JoinKind::Full,
        JoinKind::Semi,
        JoinKind::Anti,
        JoinKind::Mark(mark.clone()),
    ];
    let mut random = XorShift::new(1);
    let budgets = [0, 0, 1 << 30, 1 << 30, 1 << 30, 1 << 30];
    for (kind, build, keys, residual, budget) in
        iproduct!(kinds, [Side::Left, Side::Right], 0..=2, [false, true], budgets)
    {
        let mut below = |bound: i32| random.next_below(bound) as usize;
        let (null_safe, is_text, partitions) = (below(3) == 0, below(4) == 0, 1 + below(3));
        let (scale, distinct) = ([1, 1 << 20, 1 << 56][below(3)], [3, 60][below(2)]);
        let key_type = if is_text { DataType::String } else { DataType::Long };
        let columns = || [key_type.clone(), key_type.clone(), DataType::Long].map(|t| Column::new("c", t, true));
        let mut side = || -> Vec<Row> {
            let count = [0, 4, 12, 110][below(4)];
            let mut row = |value: i64| {
                let mut key = || match below(distinct) as i64 {
                    0 => Value::Null,
                    n if is_text => n.to_string().as_str().into(),
                    n => Value::Int((n - 2) * scale),
                };
                vec![key(), key(), Value::Int(value % 7)]
            };
            (0..count).map(&mut row).collect()
        };
        let (left_rows, right_rows, left, right) = (side(), side(), columns(), columns());
        let sides = [(&left, &left_rows), (&right, &right_rows)];
        let [probe, built] = if build == Side::Right { sides } else { [sides[1], sides[0]] };
        let key = |i: usize| JoinKey { probe: Expr::column(&probe.0[i]), build: Expr::column(&built.0[i]), null_safe };
        let less = Expr::compare(Comparison::Lt, Expr::column(&left[2]), Expr::column(&right[2]));
        let spec = JoinSpec {
            kind: kind.clone(),
            build,
            keys: (0..keys).map(key).collect(),
            residual: residual.then_some(less),
            keeps: Keeps::Nothing,
        };
        let output = match kind {
            JoinKind::Semi | JoinKind::Anti => left.to_vec(),
            JoinKind::Mark(_) => [&left[..], std::slice::from_ref(&mark)].concat(),
            _ => [left.clone(), right.clone()].concat(),
        };
        let (query, join) = (query(4, Some(budget)), Join::new(&spec, probe.0, built.0, &output, vec![]).unwrap());
        let joined =
            join.broadcast(flaky(table(probe.0, probe.1, partitions)), flaky(table(built.0, built.1, 2)), &query);
        assert_eq!(joined.partitions, spec.broadcast_partitions(partitions));
        let expected = naive_join(&left_rows, &right_rows, &kind, keys, null_safe, residual);
        assert_eq!(rows(joined, &query).await.unwrap().into_iter().counts(), expected.into_iter().counts(), "{spec:?}");
    }
}
