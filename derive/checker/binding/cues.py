"""The table of cue words. In a language that is not listed, the formulas alone decide."""

import re


def _compile_cue(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})", re.I)


REFUTES = _compile_cue(
    r"(?:\w*not|\w+n['’]t|never)\W+(?:\w+\W+){0,2}?(?:true|the case|hold|valid|correct|right|"
    r"follow|write|say|conclude|claim|have\W*$|work|allowed)|wrong|false(?! (?:pos|neg|disc|al))|"
    r"incorrect|mistak|(?:common|an|frequent|typical|spot the|find the) error(?! term| func)|"
    r"tempt|erroneous|typo|fallac|contradict|pitfall|blunder|misconcep|invalid|fails\b|"
    r"which of|gilt nicht|falsch|errad|faux|fausse|errón|sbagliat|fals[oa]\b|неверн|ошиб"
)
REDEFINES = _compile_cue(
    r"defin|let\b|denot|suppos|assum|consider|instead|another|example|if\b|when\b|take\b|"
    r"choos|now with|new\b|case\b|redefin|modif|replac|alternativ|similarly|"
    r"sei\b|seja|soit|sea\b|sia\b|beispiel|exempl|ejempl|пусть"
)
OPERAND_FACT = _compile_cue(
    r"cent(?:e?red|ering)|standardi[sz]|normali[sz]ed|orthog|orthon|idempot|sums? to|"
    r"without loss|w\.?l\.?o\.?g|zero mean|mean zero|unit (?:var|norm|length)"
)
LEAVES_OUT = _compile_cue(
    r"constraint|special case|taylor|approxim|negl[ei]|ignor|drop|omit|up to|symmetr|vanish|"
    r"cross[- ]?(?:term|product)|(?:is|are|at|equals?) zero|uncorrelated|stirling|asymptot|"
    r"(?:for|is|very|sufficiently) (?:large|small)|(?:first|second|leading)[- ]order(?! cond)|"
    r"in the limit|apart from|except|boundar|verschwind|s.annule|se anula"
)
RESCALES = _compile_cue(
    r"absorb|rescal|up to a|(?:drop|ignor|omit)\w* (?:\w+ ){0,2}factor|truncat|"
    r"only (?:at |the )?positive"
)
UNIT = re.compile(r"\s*(?:\\?%|per ?\w|pour ?cent|prozent|por ?c)", re.I)
GIVES_A_REASON = re.compile(
    r"\W*(?:because|since|as|by|when|if|under|using|thanks|due|weil|da|car|puisque|pois|porque)\b"
)
QUIZ = _compile_cue(r"which of|true or false|choice\b")
MAXIMUM_LIKELIHOOD = _compile_cue(
    r"max\w*[- ](?:de )?(?:log[- ])?(?:likelihood|vraisem|veros)|MLEs?\b|ML\b|EMV\b|máxima veros|"
    r"massima veros"
)
MAXIMUM_POSTERIOR = re.compile(r"(?i:maximum[- ]a[- ]?posteriori|posterior mode)|\bMAP\b")
OTHER_ESTIMATOR = _compile_cue(
    r"unbias|bias|moment|bessel|correct|instead|shrink|smooth|regulari[sz]|ridge|penal|"
    r"posterior mean|bayes|restrict|constrain|null|erwartungstreu|viesad|sesg|biais"
)
SUPPOSES = re.compile(
    r"(?:\b(?i:if|when|suppos\w+|assum\w+|subject to|s\.t\.|such that|provided|solv(?:e|ing)|"
    r"si|se|wenn|falls|если)|\b(?:With|For|At|Con|Com|Mit|Avec|Für|Para|Pour)|若|如果|假设)"
    r"(?: that)?[\s,:]*$"
)
CONCLUDES = _compile_cue(r"giv|yield|so\b|hence|thus|therefore|we (?:get|find|obtain)|leads|impl")
NAMES = _compile_cue(r"substitut|replac|denot|abbreviat|writ|stands? for|short for")
NARROWS = _compile_cue(r"special|particular|example|if\b|when\b|case\b|instead|alternativ")
_STAGES = re.compile(
    r"(?:^|\n|\\begin\{)\W*(?:(?P<theorem>theorem|lemma|proposition|corollary|satz|t[hé]+or[eè]m[ae]|"
    r"定理)|(?P<proof>proof|beweis|preuve|d[eé]mons?tra\w+|dimostrazione|证明|証明)|"
    r"(?P<other>remark|example|note|end\{proof))(?:\W*[:.*}\d]|\s*$|\s*\n)",
    re.I,
)
ASSERTS = _compile_cue(
    r"then\b|show that|prove that|(?:is|are) (?:given by|equal to)|(?:is|are)\W*$"
)
ANOTHER_MODEL_FACTOR = _compile_cue(
    r"priori?\b|if\b|with\b|suppos|under\b|choos|tak[ei]|example|instead|not\b|[.!?] +[A-Z]"
)
DENSITY = _compile_cue(r"densi|pdf|dichte|distribu|плотност")
BINARY = _compile_cue(r"binar|bernoulli|coin|indicator|one-hot|logistic|0/1|dummy")
_SENTENCE_END = re.compile(r"(?<!\bi\.e)(?<!\be\.g)(?<!i\.i\.d)(?<!w\.r\.t)[.!?。](?=\s|$)")
_LONGEST = 400


def get_stage_after(text: str, stage: str) -> str:
    """Return "theorem", "proof" or "other", by the last such heading in `text`."""
    return next((str(m.lastgroup) for m in reversed([*_STAGES.finditer(text)])), stage)


def get_last_sentence(text: str) -> str:
    """Return the sentence that is under way at the end of the text, or else the one just ended."""
    parts = _SENTENCE_END.split(text[-_LONGEST:])
    return next((part for part in reversed(parts) if part.strip()), "")


def get_first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text[:_LONGEST], maxsplit=1)[0]


def get_last_word(text: str) -> str:
    """Return the word that touches the end of the text."""
    match = re.search(r"([^\W\d_]+)\W?$", text[-40:])
    return match.group(1) if match else ""


# Properties of a symbol, as its noun phrase gives them: "a symmetric matrix $A$".
SYMBOL_PROPERTIES = {
    "matrix": _compile_cue(r"matri|матриц|矩阵|行列"),
    "general": _compile_cue(
        r"arbitrary|general\b|any\b|not (?:necessarily )?symm|non-?symm|asymm|beliebig|quelconque"
    ),
    "symmetric": _compile_cue(
        r"(?<!not )(?<!necessarily )(?<!non-)(?:s[yi]mm?[eé]tri|hermitian)|definit(?:e|a|\b)|"
        r"(?:co|ko)vari|precision|diagonal|hessian|gram\b|kernel matri|симметр|对称|对角|协方差"
    ),
    "positive": _compile_cue(r"(?:positi[vf]\w*+|non-?negative)(?![- ](?:semi|defin))|положительн"),
    "real": _compile_cue(r"(?:every|all|any|each|arbitrary) real\b|tout réel|alle reellen"),
    "known": _compile_cue(r"known|fixed|bekannt|connu|conocid|conhecid|известн"),
    "rate": _compile_cue(r"rates?\b|tasa\b|taxa\b|taux\b|intensit"),
    "scale": _compile_cue(r"(?<!inverse )(?<!inverse-)scale\b|escala\b|échelle"),
    "mean": _compile_cue(r"mean\b|m[eé]dia\b|moyenne|erwartungswert|mittelwert"),
    "variance": _compile_cue(r"(?<!inverse )(?:co)?vari[aâ]n[cz]|дисперси"),
    "sd": _compile_cue(r"standard deviation|standardabweichung|desviaci|desvio|[ée]cart-type"),
    "precision": _compile_cue(r"pr[eé]cisi[oó]n"),
}
COORDINATOR = re.compile(r"\s*,?\s*(?:and|et|und|y|e|и|和|与)?\s*")
COPULA = re.compile(r"\s*,?\s*(?:is|are|be|denotes?|est|sont|ist|sind|es|son|é|(?=not\b))\b")
PHRASE_BOUNDARY = re.compile(
    r"[.,;:()]|\b(?:of|in|with|to|by|for|on|that|which|and|or|is|are|be|then|where|so|if|when|as|at|"
    r"than|from|times|de|con|com|avec|mit|und|et|y)\b",
    re.I,
)
# Properties of a whole scope.
SCOPE_PROPERTIES = {
    "independent": _compile_cue(
        r"(?<!not )(?<!necessarily )(?:ind[eéi]pend|i\.?i\.?d|uncorrelated|unabh|unkorr|независим)"
        r"|random sample|muestra|amostra|stichprobe|échantillon|выборк|\w{0,30}?(?:独立|獨立)"
    ),
    "dependent": _compile_cue(
        r"(?:correlated|dependent)(?= random|\s*[,.]|\s*$)|not (?:necessarily )?independent"
    ),
    "counts failures": _compile_cue(r"(?:number of |counts? the )failures"),
    "counts trials": _compile_cue(r"(?:number of |counts? the )(?:\w+ ){0,2}trials"),
}


NAMES_A_MAXIMUM = _compile_cue(r"maximum (?:is|occurs|lies|at)\b|maximi[sz]er\b")
MODIFIES_THE_MODEL = _compile_cue(
    r"censor|truncat|missing|null hyp|constrain|weighted|only observe|latent"
)
METHOD_OF_MOMENTS = _compile_cue(
    r"method of moments|moment estimat|momentenm|m[ée]t\w+ d\w+ (?:los )?moment|矩估计"
)
JEFFREYS = _compile_cue(r"jeffrey")
FISHER_INFORMATION = _compile_cue(r"fisher|informa[tcç]")


STATES_A_CONDITION = _compile_cue(
    r"if\b|iff\b|when(?:ever)?\b|provided|satisf|condition|requir|must|need|want|solv|equat(?:e|ing)|"
    r"such that|called|said to|defin|assum|suppos|propert|constrain|set(?:ting)?\b|where$|only"
)


PROPORTIONAL = _compile_cue(r"propor|unnormali|normali[sz]|constant")


NAMES_A_DENSITY = _compile_cue(
    r"normal|gauss|expon|gamma|beta|laplace|cauchy|weibull|pareto|rayleigh|student|chi|logist|"
    r"uniform|gumbel|maxwell|posterior|marginal|conditional|transform|\w*(?:正态|高斯|指数)"
)


ASSUMES_A_FACTORIZATION = _compile_cue(
    r"assum|suppos|markov|naive|mean[- ]field|factori[sz]|graph|model"
)


NOT_A_MAXIMUM = _compile_cue(r"posterior mean|bayes estim|moment")
POSTERIOR_MEAN = _compile_cue(r"posterior (?:mean|expect)")
OPTIMIZES = _compile_cue(r"minimi[sz]|maximi[sz]|(?:to|equal) zero")
BINARY_CROSS_ENTROPY = _compile_cue(
    r"binary cross|log[- ]?loss|logistic loss|cross[- ]entropy (?:loss|cost)"
)
NAMES_A_MASS = _compile_cue(r"mass function|pmf|probability function")
MODIFIES_A_FAMILY = _compile_cue(
    r"truncat|censor|mixture|multivar|bivar|inflat|shift|half|inverse|negative|general|skew|"
    r"log-?\s*normal|family|kernel|likelihood|joint|conditional|marginal|posterior|cumul|sum of|"
    r"predictive|approx|double|fold|prior"
)
FAMILY_NAMES = {
    "Normal": _compile_cue(r"normal(?!i[sz])|gauss"),
    "Exponential": _compile_cue(r"exponen[tcz]i[ae]l"),
    "Poisson": _compile_cue(r"poisson"),
    "Bernoulli": _compile_cue(r"bernoulli"),
    "Binomial": _compile_cue(r"binomial"),
    "Gamma": _compile_cue(r"gamma (?!func)"),
    "Beta": _compile_cue(r"beta (?!func)"),
    "Laplace": _compile_cue(r"laplace"),
}
