//! Which loggers write, and from which level up.

use favilla_common::Config;
use favilla_common::config::SettingValue;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

favilla_common::setting_choices!(LogLevel {
    All = "ALL", Trace = "TRACE", Debug = "DEBUG", Info = "INFO", Warn = "WARN", Error = "ERROR", Fatal = "FATAL", Off = "OFF",
});

favilla_common::settings! {
    /// The least severe messages that the engine logs.
    LOG_LEVEL: LogLevel = "WARN", key = "spark.log.level";

    /// The levels of single loggers and of those below them, as in `favilla_cluster.driver=DEBUG,billing=ERROR`.
    LOGGERS: Option<Loggers> = "", key = "spark.favilla.log.loggers";
}

pub struct Loggers(Vec<(String, LogLevel)>);

impl SettingValue for Loggers {
    const TYPE_NAME: &'static str = "list of LOGGER=LEVEL";

    fn parse(text: &str) -> Option<Self> {
        let pair = |pair: &str| {
            let (name, level) = pair.split_once('=')?;
            Some((name.trim().to_owned(), LogLevel::parse(level.trim())?))
        };
        text.split(',').map(pair).collect::<Option<_>>().map(Self)
    }
}

impl LogLevel {
    fn filter(self) -> LevelFilter {
        match self {
            Self::All | Self::Trace => LevelFilter::TRACE,
            Self::Debug => LevelFilter::DEBUG,
            Self::Info => LevelFilter::INFO,
            Self::Warn => LevelFilter::WARN,
            Self::Error | Self::Fatal => LevelFilter::ERROR,
            Self::Off => LevelFilter::OFF,
        }
    }
}

/// Libraries stay at warnings, because their debug output holds request headers, and so the token.
pub(crate) fn targets(config: &Config) -> Targets {
    let level = config.get(LOG_LEVEL).filter();
    let named = config.get(LOGGERS).into_iter().flat_map(|loggers| loggers.0).map(|(name, level)| {
        let most = if name.starts_with("favilla") { LevelFilter::TRACE } else { LevelFilter::WARN };
        (name.replace('.', "::"), level.filter().min(most))
    });
    // Ballista warns of a job without executors many times a second, and we say so ourselves.
    Targets::new()
        .with_target("favilla", level)
        .with_target("ballista", level.min(LevelFilter::ERROR))
        .with_targets(named)
        .with_default(level.min(LevelFilter::WARN))
}

#[test]
fn a_logger_has_the_level_of_its_nearest_setting_and_libraries_stay_quiet() {
    use tracing::Level;
    let mut config = Config::default();
    config.set(LOGGERS.key(), "favilla_cluster=debug, favilla_cluster.driver=OFF,h2=TRACE").unwrap();
    let writes = |target, level| targets(&config).would_enable(target, &level);
    assert!(writes("favilla_cluster::executor", Level::DEBUG) && writes("favilla_engine", Level::WARN));
    assert!(!writes("favilla_cluster::driver::stage", Level::ERROR) && !writes("favilla_engine", Level::INFO));
    assert!(!writes("h2::codec", Level::DEBUG));
    assert!(config.set(LOGGERS.key(), "billing=LOUD").is_err());
}
