//! This instance's demand for the rates that the fleet shares, and the shares that it is given.

use std::collections::BTreeMap;
use std::time::Duration;

use seawall::Registry;
use seawall::internal::SharesRate;
use tokio::time::Instant;

use crate::store::{Bid, RateField, Store, StoreError};

/// Demand is a mean over about this long, and a line counts as work to be done within it.
const MEMORY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Shares(BTreeMap<RateField, Sharer>);

struct Sharer {
    owner: Box<dyn SharesRate>,
    /// Its count of attempts, and when that was read.
    last: Option<(u64, Instant)>,
    /// The recent attempts, and the seconds in which they came. Both fade.
    attempts: f64,
    seconds: f64,
}

impl Shares {
    /// Tells the store what each rate wants, and applies its answer.
    pub(crate) async fn renew(
        &mut self,
        registry: &Registry,
        store: &mut Store,
    ) -> Result<(), StoreError> {
        registry
            .downstreams()
            .into_iter()
            .for_each(|it| self.add(RateField::of_downstream(it.name()), it));
        registry
            .inbounds()
            .into_iter()
            .for_each(|it| self.add(RateField::of_inbound(it.name()), it));
        let now = Instant::now();
        let (bids, owners): (Vec<_>, Vec<_>) = (self.0.iter_mut())
            .filter_map(|(field, sharer)| Some(((field, sharer.bid(now)?), &sharer.owner)))
            .unzip();
        if !bids.is_empty() {
            let shares = store.share(&bids).await?;
            owners.into_iter().zip(shares).for_each(|(owner, share)| owner.grant(share));
        }
        Ok(())
    }

    fn add(&mut self, field: RateField, owner: impl SharesRate + 'static) {
        let new = || Sharer { owner: Box::new(owner), last: None, attempts: 0.0, seconds: 0.0 };
        self.0.entry(field).or_insert_with(new);
    }
}

impl Sharer {
    fn bid(&mut self, now: Instant) -> Option<Bid> {
        let demand = self.owner.demand()?;
        if let Some((asked, at)) = self.last.replace((demand.asked, now)) {
            let kept = (-(now - at).div_duration_f64(MEMORY)).exp();
            self.attempts = self.attempts * kept + (demand.asked - asked) as f64;
            self.seconds = self.seconds * kept + (now - at).as_secs_f64();
        }
        let arriving = if self.seconds > 0.0 { self.attempts / self.seconds } else { 0.0 };
        let each_second = arriving + demand.waiting as f64 / MEMORY.as_secs_f64();
        Some(Bid {
            demand: each_second * demand.load,
            held: demand.share,
            is_new: !demand.is_granted,
        })
    }
}
