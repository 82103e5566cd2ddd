"""The full name and the source of each built-in model."""

from clinical_topics.report.settings import Settings, get_model_settings, list_third_party_models
from clinical_topics.study import Study

_HDDM_PAPER = "Yang, Lalor, Abbasi and Zeng"
_RNET_PAPER = "Jayabharathi and Logambal, 2025"
# By model type: the full name, and the citation if there is one.
MODEL_TITLES = {
    "hddm": ("hierarchical deep document model, HDDM", _HDDM_PAPER),
    "hddm-guided": (
        "hierarchical deep document model with topics guided by the outcomes",
        f"after {_HDDM_PAPER}",
    ),
    "lda": ("latent Dirichlet allocation, LDA", "Blei, Ng and Jordan, 2003"),
    "hlda": ("hierarchical latent Dirichlet allocation", "Blei, Griffiths and Jordan, 2010"),
    "gsm": ("Gaussian softmax topic model", "Miao, Grefenstette and Blunsom, 2017"),
    "etm": ("embedded topic model", "Dieng, Ruiz and Blei, 2020"),
    "tsntm": ("tree-structured neural topic model", "Isonuma et al., 2020"),
    "whai": ("Weibull hybrid autoencoding inference topic model", "Zhang et al., 2018"),
    "sawetm": ("sawtooth embedded topic model", "Duan et al., 2021"),
    "hntm": ("hierarchical neural topic model with manifold regularisation", "Chen et al., 2021"),
    "bertopic": ("topics from clustered text embeddings, BERTopic", "Grootendorst, 2022"),
    "bertopic-rnet": ("BERTopic with a recurrent network", _RNET_PAPER),
    "lda-rnet": ("latent Dirichlet allocation with a recurrent network", _RNET_PAPER),
    "tfidf": ("term frequency\N{EN DASH}inverse document frequency, TF-IDF", ""),
    "nblr": ("logistic regression on terms with naive Bayes weights", "Wang and Manning, 2012"),
    "bilstm": ("bidirectional long short-term memory network", ""),
    "hbert": ("recurrent network over BERT embeddings of segments", "Pappagari et al., 2019"),
    "stack": ("weighted combination of classifiers", ""),
    "table": ("the supplied tabular features alone", ""),
}


def get_model_type(name: str, settings: Settings) -> str:
    """Return the registry name of the model `name`, without any suffix."""
    return str(settings.get("predictor", settings.get("model", name))).partition("+")[0]


def list_model_titles(study: Study) -> dict[str, str]:
    """Return the full name of each model of `study` that is built in."""
    third_party_models = list_third_party_models(study)
    titles = {}
    for name, settings in get_model_settings(study).items():
        model_type = get_model_type(name, settings)
        if model_type in MODEL_TITLES and name not in third_party_models:
            titles[name] = MODEL_TITLES[model_type][0]
    return titles
