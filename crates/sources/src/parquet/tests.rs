//! Checks our decoder against the `parquet` crate's writer, on seeded random columns.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::take;
use favilla_common::Result;
use favilla_plan::DataFile;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::NamedTempFile;

use super::convert::Conversion;
use super::flat::FlatReader;
use super::footer::Footer;
use crate::guard::guarded;
use crate::store::InputFile;

fn random_column(random: &mut StdRng) -> ArrayRef {
    let rows = if random.random_bool(0.06) { 40_000 } else { 2000 };
    let distinct = 1i64 << if rows > 2000 { 20 } else { random.random_range(0..13) };
    let null_share = [0.0, 0.03, 0.5, 1.0][random.random_range(0..4)];
    let repeat_share = [0.0, 0.95][random.random_range(0..2)];
    let mut last = None;
    let mut next = |_| {
        if !random.random_bool(repeat_share) {
            last = (!random.random_bool(null_share)).then(|| random.random_range(0..distinct) - distinct / 2);
        }
        last
    };
    let numbers: Vec<_> = (0..rows).map(&mut next).collect();
    let each = || numbers.iter().copied();
    let decimal = |precision| {
        let values = Decimal128Array::from_iter(each().map(|n| n.map(i128::from)));
        Arc::new(values.with_precision_and_scale(precision, 2).unwrap()) as ArrayRef
    };
    let text = |n: i64| format!("{n}é").repeat(n.unsigned_abs() as usize % 40);
    match random.random_range(0..7) {
        0 => Arc::new(Int32Array::from_iter(each().map(|n| n.map(|n| n as i32)))),
        1 => Arc::new(Float64Array::from_iter(each().map(|n| n.map(|n| n as f64)))),
        2 => decimal(7),
        3 => decimal(15),
        4 => decimal(25),
        _ => Arc::new(StringViewArray::from_iter(each().map(|n| n.map(text)))),
    }
}

fn encode(column: &ArrayRef, random: &mut StdRng) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("a", column.clone())]).unwrap();
    let properties = WriterProperties::builder()
        .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][random.random_range(0..2)])
        .set_compression([Compression::SNAPPY, Compression::UNCOMPRESSED][random.random_range(0..2)])
        .set_encoding(Encoding::PLAIN)
        .set_dictionary_enabled(random.random_bool(0.8))
        .set_dictionary_page_size_limit([500, 1 << 20][random.random_range(0..2)])
        .set_write_batch_size(37)
        .set_data_page_row_count_limit(random.random_range(50..2000));
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// Reads random picks from random windows, and gives each result with the rows that it should hold.
fn sample(content: &[u8], random: &mut StdRng) -> Result<Vec<(ArrayRef, UInt32Array)>> {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let url = file.path().to_str().unwrap().into();
    let input = InputFile::of(&DataFile { url, ..Default::default() }, &Default::default())?;
    let footer = Footer::of(&input)?;
    let (chunk, stored) = (footer.metadata().row_group(0).column(0), footer.fields()[0].data_type());
    let mut reader = FlatReader::new(&input, chunk, stored, &Conversion::Leaf(vec![]))?.unwrap();
    let (mut results, mut start) = (Vec::new(), 0);
    let rows = chunk.num_values() as usize;
    while start < rows {
        let end = rows.min(start + random.random_range(1..700));
        let share = [0.0, 0.01, 0.6, 1.0][random.random_range(0..4)];
        let picks: Vec<u32> = (0..(end - start) as u32).filter(|_| random.random_bool(share)).collect();
        if !picks.is_empty() {
            let values = reader.read(start..end, Some(picks.as_slice()).filter(|_| share < 1.0))?.to_array()?;
            results.push((values, picks.iter().map(|pick| pick + start as u32).collect()));
        }
        start = end;
    }
    Ok(results)
}

#[test]
fn picked_rows_are_those_that_were_written() {
    for seed in 0..200 {
        let random = &mut StdRng::seed_from_u64(seed);
        let column = random_column(random);
        for (values, rows) in sample(&encode(&column, random), random).unwrap() {
            assert_eq!(&values, &take(&column, &rows, None).unwrap(), "seed {seed}");
        }
    }
}

#[test]
fn damaged_pages_give_errors_or_valid_arrays() {
    let mut errors = 0;
    for seed in 0..80 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut content = encode(&random_column(random), random);
        let footer_bytes = u32::from_le_bytes(*content[content.len() - 8..].first_chunk().unwrap()) as usize + 8;
        for _ in 0..5 {
            let position = random.random_range(0..content.len() - footer_bytes);
            content[position] = random.random();
        }
        match guarded(|| sample(&content, random)) {
            Ok(results) => results.iter().for_each(|(values, _)| values.to_data().validate_full().unwrap()),
            Err(_) => errors += 1,
        }
    }
    assert!(errors > 5);
}
