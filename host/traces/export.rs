//! Sends spans to an OTLP collector, as the standard `OTEL_*` variables say. That happens on a thread
//! of the SDK's, from a queue that drops what does not fit.

use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::Key;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use tracing::warn;

use crate::alarm::Alarm;

/// For the last spans, once the stop is over.
const LAST_EXPORT_WITHIN: Duration = Duration::from_millis(500);

struct Tracing {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    failing: Alarm,
}

static TRACING: OnceLock<Tracing> = OnceLock::new();

pub(super) fn tracer() -> Option<&'static SdkTracer> {
    TRACING.get().map(|tracing| &tracing.tracer)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty())
}

/// One that may be given for traces alone.
fn otlp(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Settings that it cannot follow only turn tracing off: they may be meant for other programs.
pub fn start() {
    let exporters = variable("OTEL_TRACES_EXPORTER");
    if variable("OTEL_SDK_DISABLED").as_deref() == Some("true")
        || exporters.as_deref().map_or(otlp("ENDPOINT").is_none(), |it| it == "none")
    {
        return;
    } else if exporters.is_some_and(|all| all.split(',').all(|it| it.trim() != "otlp")) {
        return warn!("tracing is off: OTEL_TRACES_EXPORTER can only be otlp");
    } else if otlp("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
        return warn!("tracing is off: OTEL_EXPORTER_OTLP_PROTOCOL can only be http/protobuf");
    }
    // Its errors quote the endpoint, which may hold a key.
    let Ok(exporter) = opentelemetry_otlp::SpanExporter::builder().with_http().build() else {
        return warn!(
            "tracing is off: the ENDPOINT or COMPRESSION of OTEL_EXPORTER_OTLP_* is not valid"
        );
    };
    let failing = Alarm::default();
    let provider = SdkTracerProvider::builder()
        .with_resource(resource())
        .with_batch_exporter(Watched { exporter, failing: failing.clone() })
        .build();
    let _ = TRACING.set(Tracing { tracer: provider.tracer("drainline"), provider, failing });
}

fn resource() -> Resource {
    let name = Resource::builder().build().get(&Key::new("service.name"));
    match name.filter(|name| !name.as_str().starts_with("unknown_service")) {
        Some(_) => Resource::builder().build(),
        None => Resource::builder().with_service_name("drainline").build(),
    }
}

/// A collector that is known to be down is not waited for at all.
pub fn finish() {
    if let Some(tracing) = TRACING.get().filter(|tracing| tracing.failing.trouble().is_none()) {
        let _ = tracing.provider.shutdown_with_timeout(LAST_EXPORT_WITHIN);
    }
}

/// Logs once that exports fail, and once that they work again.
struct Watched {
    exporter: opentelemetry_otlp::SpanExporter,
    failing: Alarm,
}

impl std::fmt::Debug for Watched {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("OTLP")
    }
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        match &result {
            Ok(()) => self.failing.clear("the collector takes spans again"),
            Err(error) => self.failing.raise("spans are being dropped", error.to_string()),
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
