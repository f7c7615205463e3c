//! Output that is damaged, missing or out of reach is a fetch failure, and soon.

use std::time::Duration;
use std::{fs, io};

use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::*;

/// With these, a failure that was wrongly tried again would outlast [`failure_of`].
const PATIENT: &[(&str, &str)] = &[("spark.shuffle.io.retryWait", "1h")];

pub(super) async fn failure_of(site: &Site, host: &str, settings: &[(&str, &str)], output: &MapOutput) -> Error {
    let (config, like) = (config(&[PATIENT, settings].concat()), numbers(0..0));
    timeout(Duration::from_secs(30), site.read(host, &config, whole(output), &like)).await.unwrap().unwrap_err()
}

#[tokio::test]
async fn every_flipped_byte_and_every_cut_is_noticed() {
    let site = Site::new().await;
    let (output, path) = (site.write(7, &numbers(0..50)), site.home.file(SHUFFLE, 7));
    let sound = fs::read(&path).unwrap();
    for at in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&flipped, &sound[..at]] {
            fs::write(&path, damaged).unwrap();
            assert_lost(&failure_of(&site, if at % 32 == 0 { ELSEWHERE } else { HERE }, &[], &output).await, 7, false);
        }
    }
}

#[tokio::test]
async fn a_missing_file_or_that_of_another_attempt_is_lost_output() {
    let site = Site::new().await;
    let outputs = [1, 2].map(|attempt| site.write(attempt, &numbers(0..50)));
    fs::rename(site.home.file(SHUFFLE, 1), site.home.file(SHUFFLE, 2)).unwrap();
    for (output, host) in outputs.iter().flat_map(|output| [(output, HERE), (output, ELSEWHERE)]) {
        let error = failure_of(&site, host, &[], output).await;
        assert_lost(&error, output.attempt(), false);
    }
}

#[tokio::test]
async fn a_stopped_service_fails_at_once_but_local_files_need_none() {
    let mut site = Site::new().await;
    let (rows, output) = (numbers(0..50), site.write(1, &numbers(0..50)));
    site.service = None;
    while TcpStream::connect(&site.home.server).await.is_ok() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert_lost(&failure_of(&site, ELSEWHERE, &[], &output).await, 1, true);
    assert_lost(&failure_of(&site, HERE, &[("spark.shuffle.readHostLocalDisk", "false")], &output).await, 1, true);
    assert_eq!(site.read(HERE, &Config::default(), whole(&output), &rows).await.unwrap(), rows);
}

#[derive(Clone, Copy)]
enum Break {
    FreezeAfter(u64),
    CutAfter(u64),
}

/// Puts a relay before the service. Its first connections break after some bytes of the answer, and later ones work.
async fn break_connections(site: &mut Site, breaks: &'static [Break]) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let service = std::mem::replace(&mut site.home.server, listener.local_addr().unwrap().to_string());
    tokio::spawn(async move {
        for fault in breaks.iter().copied().chain(std::iter::repeat(Break::CutAfter(u64::MAX))) {
            let (mut client, mut server) =
                (listener.accept().await.unwrap().0, TcpStream::connect(&service).await.unwrap());
            tokio::spawn(async move {
                let ((mut asked, mut to_client), (answer, mut to_server)) = (client.split(), server.split());
                let (Break::FreezeAfter(bytes) | Break::CutAfter(bytes)) = fault;
                let mut answer = tokio::io::AsyncReadExt::take(answer, bytes);
                tokio::select! {
                    _ = tokio::io::copy(&mut asked, &mut to_server) => {}
                    _ = tokio::io::copy(&mut answer, &mut to_client) => {}
                }
                if matches!(fault, Break::FreezeAfter(_)) {
                    std::future::pending::<()>().await;
                }
            });
        }
    });
}

#[tokio::test]
async fn silent_and_reset_connections_are_tried_again_up_to_the_limit() {
    const BREAKS: &[Break] =
        &[Break::FreezeAfter(0), Break::CutAfter(0), Break::CutAfter(9000), Break::FreezeAfter(9000)];
    let mut random = Random(1);
    let noise = Int64Array::from_iter_values((0..20_000).map(|_| random.below(1 << 30) as i64));
    let rows = batch_of(vec![Arc::new(noise)], 20_000);
    let settings = |retries| {
        [
            ("spark.shuffle.io.maxRetries", retries),
            ("spark.shuffle.io.retryWait", "1ms"),
            ("spark.network.timeout", "1s"),
        ]
    };
    let enough = async {
        let mut site = Site::new().await;
        break_connections(&mut site, BREAKS).await;
        let read = site.read(ELSEWHERE, &config(&settings("4")), whole(&site.write(1, &rows)), &rows).await;
        assert!(read.unwrap() == rows);
    };
    let too_few = async {
        let mut site = Site::new().await;
        break_connections(&mut site, BREAKS).await;
        let error = failure_of(&site, ELSEWHERE, &settings("3"), &site.write(1, &rows)).await;
        assert_lost(&error, 1, true);
        assert!(error.message.contains("spark.shuffle.io.connectionTimeout"), "{error}");
    };
    tokio::join!(enough, too_few);
}

#[test]
fn a_full_disk_names_the_folder_and_the_setting() {
    let error = crate::errors::of_write("/data/shuffle".as_ref(), io::ErrorKind::StorageFull.into());
    assert!(error.is("FAVILLA_SHUFFLE_DISK_FULL") && FetchFailure::of(&error).is_none());
    assert!(error.message.contains("/data/shuffle") && error.message.contains("spark.local.dir"));
}
