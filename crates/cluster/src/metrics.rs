//! Makes and registers Prometheus metrics under a common prefix.

use std::time::Instant;

use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, Result,
    core::Collector,
};

const STEP_BUCKETS: [f64; 23] = [
    0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0,
    90.0, 100.0, 120.0, 150.0, 240.0, 300.0,
];

pub struct Family<'a> {
    registry: &'a Registry,
    prefix: &'static str,
}

impl<'a> Family<'a> {
    pub fn new(registry: &'a Registry, prefix: &'static str) -> Self {
        Self { registry, prefix }
    }

    pub fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        self.register(IntCounterVec::new(Opts::new(name, help).namespace(self.prefix), labels)?)
    }

    pub fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntGaugeVec> {
        self.register(IntGaugeVec::new(Opts::new(name, help).namespace(self.prefix), labels)?)
    }

    pub fn float_gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        self.register(GaugeVec::new(Opts::new(name, help).namespace(self.prefix), labels)?)
    }

    pub fn histogram(
        &self,
        name: &str,
        help: &str,
        labels: &[&str],
        buckets: &[f64],
    ) -> Result<HistogramVec> {
        let options =
            HistogramOpts::new(name, help).namespace(self.prefix).buckets(buckets.to_vec());
        self.register(HistogramVec::new(options, labels)?)
    }

    pub fn steps(&self) -> Result<Steps> {
        let help = "Seconds spent in each step; the step `total` is the whole";
        self.histogram("execution_latency_seconds", help, &["step"], &STEP_BUCKETS).map(Steps)
    }

    fn register<M: Collector + Clone + 'static>(&self, metric: M) -> Result<M> {
        self.registry.register(Box::new(metric.clone())).map(|()| metric)
    }
}

/// How long the steps of a pass or request take.
#[derive(Clone)]
pub struct Steps(HistogramVec);

impl Steps {
    pub fn start(&self) -> StepTimer {
        let now = Instant::now();
        StepTimer { steps: self.clone(), began: now, last: now }
    }
}

pub struct StepTimer {
    steps: Steps,
    began: Instant,
    last: Instant,
}

impl StepTimer {
    /// Records the time since the step before.
    pub fn step(&mut self, name: &str) {
        let previous = std::mem::replace(&mut self.last, Instant::now());
        self.steps.0.with_label_values(&[name]).observe((self.last - previous).as_secs_f64());
    }

    /// Records the whole, and returns it in seconds.
    pub fn finish(self) -> f64 {
        let seconds = self.began.elapsed().as_secs_f64();
        self.steps.0.with_label_values(&["total"]).observe(seconds);
        seconds
    }
}

/// The value of the label `vpa_size_log2`.
pub fn size_label(pods: usize) -> String {
    pods.checked_ilog2().unwrap_or(0).min(20).to_string()
}

pub fn bool_label(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
