//! `detect`.

use clap::Args;
use tfcl::config::Purpose;
use tfcl::core::{Result, Seed};
use tfcl::data::{Options, Scenario};
use tfcl::{Method, Resources, progress};

use super::Reply;
use super::settings::{Settings, Source};

#[derive(Args)]
pub struct Detect {
    #[command(flatten)]
    source: Source,
    /// The method whose trigger runs. In the default preset all have the same.
    #[arg(long, value_enum, default_value_t = Method::KiamDdpm)]
    method: Method,
    #[command(flatten)]
    settings: Settings,
}

impl Detect {
    pub fn run(self, resources: &Resources) -> Result<Reply> {
        let (config, notices) = self.settings.resolve(self.method, Purpose::Detection)?;
        let Source { stream, seed } = self.source;
        let scenario = Scenario::open(&stream, &Options { data: resources.data(), size: config.size, seed })?;
        let bar = progress::bar(scenario.len());
        let images =
            scenario.stream().inspect(|images| bar.inc(images.as_ref().map_or(0, |images| images.len() as u64)));
        let found = tfcl::detect(&config, images, Seed::new(seed), resources)?;
        let events: String = found.events.iter().map(|event| format!("{event}\n")).collect();
        Reply::new(&found, format!("{events}images: {}, experts: {}", found.images, found.experts))
            .map(|reply| notices.annotate_reply(reply))
    }
}
