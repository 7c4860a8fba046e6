"""The built-in families, by name."""

from markova.emissions.beta import Beta
from markova.emissions.binomial import Bernoulli, Binomial
from markova.emissions.categorical import Categorical
from markova.emissions.exponential import Exponential
from markova.emissions.family import Family
from markova.emissions.gamma import Gamma
from markova.emissions.gaussian import Gaussian
from markova.emissions.lognormal import LogNormal
from markova.emissions.mixture import Mixture
from markova.emissions.multinomial import Multinomial
from markova.emissions.negative_binomial import NegativeBinomial
from markova.emissions.poisson import Poisson
from markova.emissions.precomputed import Precomputed
from markova.emissions.regression import Regression
from markova.emissions.student_t import StudentT
from markova.emissions.von_mises import VonMises
from markova.emissions.zero_inflated import ZeroInflated

FAMILIES: dict[str, type[Family]] = {
    kind.__name__: kind
    for kinds in (
        (Gaussian, StudentT, Gamma, LogNormal, Exponential, Beta, VonMises),
        (Categorical, Bernoulli, Binomial, Multinomial, Poisson, NegativeBinomial),
        (Mixture, ZeroInflated, Regression, Precomputed),
    )
    for kind in kinds
}
