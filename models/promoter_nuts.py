"""The kinetics of one gene's promoter, from its transcript counts, by NUTS.

The promoter's history is summed out exactly, so NUTS moves three numbers. Blank cells are missing.

    python models/promoter_nuts.py                         # simulated counts
    python models/promoter_nuts.py FILE.csv --column NAME  # a row for each cell
    python models/promoter_nuts.py FILE.csv --row NAME     # a row for each gene
"""

import argparse

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import telegraph
from numpyro.infer import MCMC, NUTS, init_to_value

from msb_jax import tables

SIMULATED = {"kon": 0.8, "koff": 2.0, "ksyn": 40.0}


def model(counts):
    # The mean count stands in for ksyn, as the data fix it almost apart from the other two.
    mean = numpyro.sample("mean", dist.LogNormal(2.0, 3.0))
    kon = numpyro.sample("kon", dist.LogNormal(0.0, 2.0))
    koff = numpyro.sample("koff", dist.LogNormal(1.0, 2.0))
    ksyn = numpyro.deterministic("ksyn", mean * (kon + koff) / kon)
    numpyro.deterministic("burst_size", ksyn / koff)
    with numpyro.plate("cells", len(counts)):
        numpyro.sample("counts", telegraph.law(kon, koff, ksyn), obs=counts)


def read(options):
    if options.column is not None:
        counts = tables.read(options.file).counts([options.column]).iloc[:, 0]
    else:
        genes = tables.read_counts(options.file)
        if (found := (genes.index == options.row).sum()) != 1:
            raise ValueError(f"{options.file} has {found} rows named {options.row!r}.")
        counts = genes.loc[options.row]
    if counts.isna().all():
        raise ValueError("Every count of this gene is missing.")
    return counts.dropna().to_numpy()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", help="a CSV of counts; by default they are simulated")
    gene = parser.add_mutually_exclusive_group()
    gene.add_argument("--column", help="the gene, if the file has a row for each cell")
    gene.add_argument("--row", help="the gene, if the file's first column names the genes")
    options = parser.parse_args(arguments)
    if (options.file is None) != (options.column is None and options.row is None):
        parser.error("Give a file together with --column or --row.")

    data_key, fit_key = jax.random.split(jax.random.key(0))
    if options.file is None:
        counts = np.asarray(telegraph.law(**SIMULATED).sample(data_key, (500,)))
        print(f"Simulated with {SIMULATED}")
    else:
        try:
            counts = read(options)
        except (OSError, ValueError) as error:
            parser.error(str(error))

    start = init_to_value(values={"mean": counts.mean() + 0.01, "kon": 1.0, "koff": 1.0})
    kernel = NUTS(model, step_size=0.1, dense_mass=True, init_strategy=start)
    mcmc = MCMC(kernel, num_warmup=300, num_samples=700, progress_bar=False)
    mcmc.run(fit_key, counts)
    print(f"{len(counts)} cells. Rates are in units of the transcripts' decay rate.")
    mcmc.print_summary(exclude_deterministic=False)
    return mcmc.get_samples()


if __name__ == "__main__":
    main()
