//! The settings of the live UI.

use favilla_common::config::SettingValue;

favilla_common::settings! {
    /// Whether the application serves its pages.
    ENABLED: bool = "true", key = "spark.ui.enabled", Startup;

    /// The first port that the pages try; 0 picks a free one.
    PORT: Port = "4040", key = "spark.ui.port", Startup;

    /// The address that the pages listen on.
    HOST: String = "127.0.0.1", key = "spark.favilla.ui.host", Startup;

    /// Whether the pages can kill a job.
    KILL_ENABLED: bool = "true", key = "spark.ui.killEnabled", Startup;

    /// Whether the application prints the doctor's findings when it ends. `favilla submit` turns it on.
    DOCTOR_AT_END: bool = "false", key = "spark.favilla.doctor.atEnd", Startup;
}

pub struct Port(pub u16);

impl SettingValue for Port {
    const TYPE_NAME: &'static str = "port";

    fn parse(text: &str) -> Option<Self> {
        text.trim().parse().ok().map(Self)
    }
}
