//! The data sets that are known by name.

mod files;
mod sample;

use std::path::Path;

use tfcl_core::{Error, Result};

use crate::Labelled;
use crate::formats::{cifar, idx, svhn};
use crate::labelled::Variant;
use files::{Archive, Reader, Remote};

/// One half of a data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Split {
    Train,
    Test,
}

/// A data set with files of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Base {
    Mnist,
    Fashion,
    Svhn,
    Cifar10,
    Cifar100,
    SampleMnist,
    SampleFashion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NamedSet {
    pub name: &'static str,
    pub base: Base,
    pub variant: Variant,
}

pub(crate) const SETS: [NamedSet; 10] = [
    NamedSet { name: "mnist", base: Base::Mnist, variant: Variant::Plain },
    NamedSet { name: "fashion-mnist", base: Base::Fashion, variant: Variant::Plain },
    NamedSet { name: "svhn", base: Base::Svhn, variant: Variant::Plain },
    NamedSet { name: "cifar10", base: Base::Cifar10, variant: Variant::Plain },
    NamedSet { name: "cifar100", base: Base::Cifar100, variant: Variant::Plain },
    NamedSet { name: "imnist", base: Base::Mnist, variant: Variant::Inverted },
    NamedSet { name: "rmnist", base: Base::Mnist, variant: Variant::Rotated },
    NamedSet { name: "ifashion", base: Base::Fashion, variant: Variant::Inverted },
    NamedSet { name: "sample-mnist", base: Base::SampleMnist, variant: Variant::Plain },
    NamedSet { name: "sample-fashion", base: Base::SampleFashion, variant: Variant::Plain },
];

const CLOTHES: &str = "t-shirt trouser pullover dress coat sandal shirt sneaker bag ankle-boot";
const OBJECTS: &str = "airplane automobile bird cat deer dog frog horse ship truck";

// The MD5 sums of the IDX and SVHN files are those that torchvision checks. CIFAR's are those of its authors.
const IDX_FILES: [[&str; 2]; 2] =
    [["train-images-idx3-ubyte", "train-labels-idx1-ubyte"], ["t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"]];
const MNIST_SITE: &str = "https://ossci-datasets.s3.amazonaws.com/mnist";
const MNIST_MD5: [[&str; 2]; 2] = [
    ["f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432"],
    ["9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"],
];
const FASHION_SITE: &str = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com";
const FASHION_MD5: [[&str; 2]; 2] = [
    ["8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe"],
    ["bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"],
];
const SVHN_SITE: &str = "http://ufldl.stanford.edu/housenumbers";
const SVHN: [Remote; 2] = [
    Remote { site: SVHN_SITE, file: "train_32x32.mat", md5: "e26dedcc434d2e4c54c9b2d4a06d8373" },
    Remote { site: SVHN_SITE, file: "test_32x32.mat", md5: "eb5a983be6a315427106f1b164d9cef3" },
];
const CIFAR_SITE: &str = "https://www.cs.toronto.edu/~kriz";
const CIFAR10: Archive = Archive {
    remote: Remote { site: CIFAR_SITE, file: "cifar-10-binary.tar.gz", md5: "c32a1d4ab5d03f1284b67883e8d87530" },
    root: "cifar-10-batches-bin",
    members: [
        &["data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin", "data_batch_5.bin"],
        &["test_batch.bin"],
    ],
};
const CIFAR100: Archive = Archive {
    remote: Remote { site: CIFAR_SITE, file: "cifar-100-binary.tar.gz", md5: "03b5dce01913d631647c71ecec9e9cb8" },
    root: "cifar-100-binary",
    members: [&["train.bin"], &["test.bin"]],
};

/// One version of CIFAR: its binary archive, and the pickles that torchvision downloads instead.
struct Cifar {
    name: &'static str,
    archive: Archive<'static>,
    read_binary: Reader<Labelled>,
    pickle_root: &'static str,
    read_pickle: Reader<Labelled>,
}

impl Cifar {
    const TEN: Self = Self {
        name: "cifar10",
        archive: CIFAR10,
        read_binary: cifar::read10,
        pickle_root: "cifar-10-batches-py",
        read_pickle: cifar::read10_pickle,
    };
    const HUNDRED: Self = Self {
        name: "cifar100",
        archive: CIFAR100,
        read_binary: cifar::read100,
        pickle_root: "cifar-100-python",
        read_pickle: cifar::read100_pickle,
    };

    fn load(&self, data: &Path, split: Split) -> Result<Labelled> {
        let directory = data.join(self.name);
        // Each pickle has the name of a binary file without its extension.
        let names: Vec<_> =
            self.archive.members[split as usize].iter().map(|name| name.trim_end_matches(".bin")).collect();
        let pickle_directory = [data.join(self.pickle_root), directory.join(self.pickle_root)]
            .into_iter()
            .find(|candidate| names.iter().all(|name| candidate.join(name).is_file()));
        match pickle_directory.filter(|_| !self.archive.is_present(&directory, split)) {
            Some(pickles) => files::read_joined(&names, |name| files::read(&pickles.join(name), self.read_pickle)),
            None => self.archive.load(&directory, split, self.read_binary),
        }
    }
}

impl Base {
    pub fn classes(self) -> Vec<String> {
        match self {
            Self::Mnist | Self::SampleMnist | Self::Svhn => (0..10).map(|digit| digit.to_string()).collect(),
            Self::Fashion | Self::SampleFashion => CLOTHES.split(' ').map(String::from).collect(),
            Self::Cifar10 => OBJECTS.split(' ').map(String::from).collect(),
            Self::Cifar100 => (0..100).map(|class| format!("cifar100-{class}")).collect(),
        }
    }

    /// Reads one split from its directory under `data`, or from where torchvision puts it, or else downloads it.
    pub fn load(self, split: Split, data: &Path) -> Result<Labelled> {
        match self {
            Self::Mnist => load_idx(&data.join("mnist"), &data.join("MNIST/raw"), split, MNIST_SITE, MNIST_MD5),
            Self::Fashion => {
                load_idx(&data.join("fashion-mnist"), &data.join("FashionMNIST/raw"), split, FASHION_SITE, FASHION_MD5)
            }
            Self::Svhn => {
                let (remote, directory) = (&SVHN[split as usize], data.join("svhn"));
                let present =
                    [directory.join(remote.file), data.join(remote.file)].into_iter().find(|path| path.is_file());
                files::read(&present.map_or_else(|| remote.locate(&directory), Ok)?, svhn::read)
            }
            Self::Cifar10 => Cifar::TEN.load(data, split),
            Self::Cifar100 => Cifar::HUNDRED.load(data, split),
            Self::SampleMnist => sample::load(sample::MNIST, split),
            Self::SampleFashion => sample::load(sample::FASHION, split),
        }
    }
}

fn load_idx(directory: &Path, torchvision: &Path, split: Split, site: &str, md5: [[&str; 2]; 2]) -> Result<Labelled> {
    let locate = |kind: usize| {
        let name = IDX_FILES[split as usize][kind];
        let remote = Remote { site, file: &format!("{name}.gz"), md5: md5[split as usize][kind] };
        let candidates = [directory, torchvision].map(|directory| [directory.join(name), directory.join(remote.file)]);
        candidates.into_iter().flatten().find(|path| path.is_file()).map_or_else(|| remote.locate(directory), Ok)
    };
    let (images, labels) = (locate(0)?, locate(1)?);
    let images = files::read(&images, idx::images)?;
    Labelled::new(images, files::read(&labels, idx::labels)?, 10).map_err(|why| Error::file(labels, why))
}
