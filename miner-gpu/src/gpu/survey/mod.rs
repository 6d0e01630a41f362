//! Finds a machine's GPUs, numbers them, and keeps the reasons for any that are missing.

mod pairing;
mod select;
mod shortfall;
#[cfg(test)]
mod tests;
mod vendors;

use std::path::Path;

use serde::{Deserialize, Serialize};
use vendors::VENDORS;

use super::{Gpu, address::BusAddress};
use crate::{
    engine::{Api, Progress, Status},
    error::{Error, Result},
    settings::MiningSettings,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Survey {
    /// The usable GPUs, in the order of their numbers. A card that cannot be used leaves a gap.
    pub devices: Vec<Gpu>,
    /// What was not found or was left out, and why.
    pub notes: Vec<String>,
    /// Those of the notes that mean a card or its driver is broken, and not just absent.
    pub faults: Vec<String>,
}

/// Each device that an interface counts, described if it answers, or why it counts none.
type Listing = Result<Vec<Result<Gpu>>>;

/// All that a survey is made from.
struct Findings<'a> {
    /// What each interface listed. One whose search hung or crashed is not among them.
    listings: Vec<(Api, Listing)>,
    /// Whether a variable of the environment is set.
    is_set: &'a dyn Fn(&str) -> bool,
    /// Where Linux lists the cards of each PCI driver.
    kernel_drivers: &'a Path,
}

impl Findings<'_> {
    /// An environment variable that is set and may hide some of this vendor's cards.
    fn hiding_variable(&self, vendor: u32) -> Option<&'static str> {
        let vendor = VENDORS.iter().find(|known| known.id == vendor)?;
        vendor.variables.iter().copied().find(|name| (self.is_set)(name))
    }

    fn listing_of(&self, api: Api) -> Option<&Listing> {
        self.listings.iter().find(|(listed, _)| *listed == api).map(|(_, listing)| listing)
    }

    /// Whether an interface is there and did not work.
    fn has_failed(&self, api: Api) -> bool {
        !matches!(self.listing_of(api), Some(Ok(_) | Err(Error::NoGpu(_))))
    }

    /// The cards that nothing shows because their vendor's driver has failed.
    fn unseen_cards(&self, seen: &[Gpu]) -> Vec<BusAddress> {
        let unseen = VENDORS.iter().filter(|vendor| {
            self.has_failed(vendor.api)
                && self.hiding_variable(vendor.id).is_none()
                && seen.iter().all(|gpu| gpu.vendor != vendor.id)
        });
        unseen.flat_map(|vendor| vendor.cards_in_kernel(self.kernel_drivers)).collect()
    }
}

/// What GPUs are numbered by. The fields are compared in their order, and false comes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Software adapters come last, so that allowing them renumbers nothing.
    is_software: bool,
    /// Integrated GPUs follow the cards, so that GPU 0 is a card wherever there is one.
    is_integrated: bool,
    lacks_address: bool,
    address: Option<BusAddress>,
}

impl Rank {
    fn of(gpu: &Gpu) -> Self {
        Self {
            is_software: gpu.software,
            is_integrated: gpu.integrated,
            lacks_address: gpu.address().is_none(),
            address: gpu.address(),
        }
    }

    fn of_card_at(address: BusAddress) -> Self {
        Self { address: Some(address), ..Self::default() }
    }
}

/// Numbers cards by bus address, whoever made them. Each `unseen` card keeps a number, so that no
/// card moves when a driver starts to work.
fn number(gpus: &mut [Gpu], unseen: &[BusAddress]) {
    gpus.sort_by_key(|gpu| (Rank::of(gpu), gpu.name.clone()));
    for (position, gpu) in gpus.iter_mut().enumerate() {
        let rank = Rank::of(gpu);
        let unseen_before = unseen.iter().filter(|&&address| Rank::of_card_at(address) < rank);
        gpu.index = position + unseen_before.count();
    }
}

impl Survey {
    /// Loads every driver that the machine has.
    pub(crate) fn take(settings: &MiningSettings) -> Self {
        Self::take_without(&[], settings, &|_| ())
    }

    /// Loads every driver but those in `skip`. `progress` is told of each before it is loaded.
    pub(crate) fn take_without(
        skip: &[Api],
        settings: &MiningSettings,
        progress: Progress,
    ) -> Self {
        let list = |api: Api| {
            let step = Status::starting(format!("looking for GPUs through {}", api.title()));
            progress(Status { searching: Some(api), ..step });
            (api, api.list())
        };
        // HIP goes first because it may change the environment, which no driver's thread may see.
        let apis = [Api::Hip, Api::Cuda, Api::Wgpu, Api::Vulkan];
        let findings = Findings {
            listings: apis.into_iter().filter(|api| !skip.contains(api)).map(list).collect(),
            is_set: &|name| std::env::var_os(name).is_some(),
            kernel_drivers: Path::new("/sys/bus/pci/drivers"),
        };
        Self::from_findings(&findings, settings)
    }

    pub(crate) fn with_faults(mut self, faults: Vec<String>) -> Self {
        for fault in faults {
            self.add_fault(fault);
        }
        self
    }

    fn add_fault(&mut self, fault: String) {
        self.notes.push(fault.clone());
        self.faults.push(fault);
    }

    /// Makes one list, in which a card that several interfaces show appears once.
    fn from_findings(findings: &Findings, settings: &MiningSettings) -> Self {
        let mut survey = Self::default();
        let mut cards = Vec::new();
        for api in [Api::Cuda, Api::Hip, Api::Wgpu, Api::Vulkan] {
            let Some(listing) = findings.listing_of(api) else { continue };
            let listed = survey.keep_described(api, listing);
            if api.is_native() {
                cards.extend(listed);
            } else {
                pairing::pair(&mut cards, listed, |vendor| {
                    findings.hiding_variable(vendor).is_some()
                });
            }
        }

        let mut allowed = Vec::new();
        for gpu in cards {
            // The vendor's own interface has applied the variable to the cards that it shows.
            let variable =
                if gpu.api.is_native() { None } else { findings.hiding_variable(gpu.vendor) };
            let name = format!("{}: {}", gpu.api.title(), gpu.name);
            if let Some(variable) = variable {
                survey.notes.push(format!("{name} is left out, as {variable} is set"));
            } else if gpu.software && !settings.allow_software {
                let note = format!("{name} is a software adapter, used only with --allow-software");
                survey.notes.push(note);
            } else {
                allowed.push(gpu);
            }
        }

        let unseen = findings.unseen_cards(&allowed);
        number(&mut allowed, &unseen);
        for mut gpu in allowed {
            if gpu.paths().is_empty() {
                survey.leave_out_pathless(&gpu);
            } else {
                gpu.shortfall = shortfall::of(&gpu, |api| findings.listing_of(api)?.clone().err());
                survey.devices.push(gpu);
            }
        }
        survey
    }

    /// Returns the devices of a listing that were described, and notes why there are no others.
    fn keep_described(&mut self, api: Api, listing: &Listing) -> Vec<Gpu> {
        let title = api.title();
        let mut gpus = Vec::new();
        match listing {
            Err(Error::NoGpu(why)) => self.notes.push(format!("{title}: {why}")),
            Err(error) => self.add_fault(format!("{title}: {error}")),
            Ok(listed) if listed.is_empty() && api == Api::Wgpu => {
                self.notes.push("wgpu: there is no Metal, Vulkan or DX12 adapter".into());
            }
            Ok(listed) if listed.is_empty() => {
                self.notes.push(format!("{title}: the driver shows no GPU"));
            }
            Ok(listed) => {
                for (ordinal, described) in listed.iter().enumerate() {
                    match described {
                        Ok(gpu) => gpus.push(gpu.clone()),
                        Err(error) => {
                            self.add_fault(format!(
                                "{title}: device {ordinal} is left out: {error}"
                            ));
                        }
                    }
                }
            }
        }
        gpus
    }

    fn leave_out_pathless(&mut self, gpu: &Gpu) {
        let cause = if gpu.api.is_native() {
            format!("it is {}, for which no kernel is built, and wgpu does not show it", gpu.arch)
        } else {
            "wgpu does not show it, and it has no vulkan-int8 path".into()
        };
        self.add_fault(format!(
            "{} is left out: {cause}. Install its vendor's newest Vulkan driver",
            gpu.title()
        ));
    }
}
