"""The tables of letters, signs and names, in their LaTeX, Unicode and plain spellings."""


def _invert_table(table: dict[str, str]) -> dict[str, str]:
    """Turn {meaning: "its spellings"} into {spelling: meaning}."""
    return {spelling: meaning for meaning, row in table.items() for spelling in row.split()}


_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK: dict[str, str] = dict(
    zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True)
)

LETTERS = (
    {f"\\{name}": name for name in GREEK}
    | {f"\\var{name}": name for name in GREEK}
    | {letter: name for name, letter in GREEK.items()}
    | _invert_table(
        {
            "epsilon": "ϵ",
            "theta": "ϑ",
            "phi": "ϕ",
            "mu": "µ",
            "rho": "ϱ",
            "Delta": "∆",
            "ell": r"\ell ℓ",
            "infinity": r"\infty ∞",
            "P": r"\Pr Pr",
            "d": r"\dd \diff",
        }
    )
)

FUNCTIONS = _invert_table(
    {name: name for name in ("exp", "sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh")}
    | {
        "log": "log ln",
        "tanh": "tanh",
        "asin": "asin arcsin",
        "acos": "acos arccos",
        "atan": "atan arctan",
        "det": "det",
        "trace": "tr Tr trace Trace",
        "sign": "sign sgn",
    }
)

BIG_OPERATORS = _invert_table(
    {
        "sum": r"\sum ∑",
        "product": r"\prod ∏",
        "integral": r"\int ∫",
        "max": r"\max max \sup sup",
        "min": r"\min min \inf",
        "argmax": r"\argmax argmax Argmax ArgMax \Argmax",
        "argmin": r"\argmin argmin Argmin ArgMin \Argmin",
        "arg": r"\arg arg Arg",
        "limit": r"\lim lim",
    }
)

RELATIONS = _invert_table(
    {
        "=": "= == ＝",
        ":=": r":= \coloneqq \coloneq \triangleq \equiv \doteq \defeq ≝ ≔ ≜ ≡",
        "=:": r"=: \eqqcolon",
        "!=": r"\ne \neq ≠",
        "<": r"< \lt",
        "<=": r"<= \le \leq \leqslant \leqq ≤ ⩽",
        ">": r"> \gt",
        ">=": r">= \ge \geq \geqslant \geqq ≥ ⩾",
        "~": r"\sim ∼ \thicksim",
        "in": r"\in ∈",
        "propto": r"\propto \varpropto ∝",
        "approx": r"\approx \simeq \cong \approxeq ≈ ≃ ≅",
        "to": r"\to \rightarrow \longrightarrow → ->",
        "other": r"\notin \subset \subseteq \supset \supseteq \ll \gg \perp \leftarrow \gets "
        r"\mapsto \succ \succeq \prec \preceq \lesssim \gtrsim \asymp \rightsquigarrow "
        r"∉ ⊂ ⊆ ≪ ≫ ⊥ ← ↦ ≻ ⪰",
    }
)

# Everything else that is one token, as {kind: spellings}.
PUNCTUATION = _invert_table(
    {
        "+": "+",
        "-": "- − –",
        "*": r"* \cdot \times \ast \cdotp · × ⋅ ∗ ∙",
        "/": r"/ \div ÷ ∕",
        "^": "^ **",
        "_": r"_ \_",
        "!": "!",
        "'": r"' ′ ’ \prime",
        ",": ", ， 、",
        ";": "; ；",
        ":": r": \colon ：",
        ".": ". 。",
        "%": r"\% %",
        "&": "&",
        "(": "(",
        ")": ")",
        "[": r"[ \lbrack \[",
        "]": r"] \rbrack \]",
        "{": "{",
        "}": "}",
        "\\{": r"\{ \lbrace",
        "\\}": r"\} \rbrace",
        "<": r"\langle ⟨",
        ">": r"\rangle ⟩",
        "⌊": r"\lfloor ⌊",
        "⌋": r"\rfloor ⌋",
        "⌈": r"\lceil ⌈",
        "⌉": r"\rceil ⌉",
        "|": r"| \vert \lvert \rvert ⎮ ∣ │",
        "mid": r"\mid \given \cond",
        "‖": r"\| \Vert \lVert \rVert \parallel ‖ ∥",
        "dots": r"... \dots \ldots \cdots \dotsc \dotsb \dotsm \vdots \ddots … ⋯",
        "gap": r"\quad \qquad",
        "implies": r"\Rightarrow \implies \Longrightarrow \iff \Leftrightarrow \therefore "
        r"\Longleftrightarrow \leftrightarrow ⇒ ⟹ ⇔ ⟺ ∴ =>",
        "prose": r"\forall \exists \land \wedge \lor \vee \because ∀ ∃ ∧ ∨",
        "frac": r"\frac \dfrac \tfrac \cfrac \nicefrac \sfrac",
        "binom": r"\binom \dbinom \tbinom",
        "over": r"\over",
        "choose": r"\choose",
        "sqrt": r"\sqrt √",
        "partial": r"\partial ∂",
        "nabla": r"\nabla ∇",
        "top": r"\top \intercal ⊤ ᵀ",
        "star": r"\star ⋆",
    }
)
BRACKETS = {"(": ")", "[": "]", "{": "}", "\\{": "\\}", "<": ">", "⌊": "⌋", "⌈": "⌉"}

ACCENTS = _invert_table(
    {
        "hat": "\\hat \\widehat \u0302",
        "bar": "\\bar \\overline \u0304 \u0305",
        "tilde": "\\tilde \\widetilde \u0303",
        "dot": "\\dot \u0307",
        "ddot": "\\ddot",
        "check": "\\check \\breve",
    }
)

FONTS = _invert_table(
    {
        "bold": r"\mathbf \boldsymbol \bm \pmb \vec \mathbfit \symbf \underline \bold "
        r"\mat \vect \vb",
        "cal": r"\mathcal \mathscr \mathfrak",
        "bb": r"\mathbb \mathbbm \mathds \Bbb",
        "upright": r"\mathrm \operatorname \mathsf \mathit \mathtt \mathop",
        "text": r"\text \textrm \textit \textbf \textsf \texttt \textnormal \mbox \hbox \textsc "
        r"\intertext \shortintertext \emph \textup",
    }
)

FONT_SWITCHES = {"\\bf": "bold", "\\cal": "cal"}  # They last until their group ends.

# Commands that change only the look, by the number of arguments that go with them.
_IGNORED_COMMANDS = {
    "0": r"\, \; \: \! \> \/ \displaystyle \textstyle \scriptstyle \limits \nolimits \nonumber "
    r"\notag \normalsize \small \large \Large \footnotesize \tiny \enspace \thinspace \space "
    r"\hfill \qed \qedhere \blacksquare \square \Box \checkmark \allowbreak \displaybreak \strut "
    r"\rm \it \sf \hline \mathstrut \mathrel \mathbin "
    r"\mathord \mathllap \mathrlap \mathclap \smash \cancel \bcancel \lefteqn",
    "1": r"\label \tag \phantom \hphantom \vphantom \hspace \vspace \color \textcolor \eqref \ref "
    r"\pagecolor \require \mspace",
}
IGNORED_COMMANDS = {
    command: int(count) for command, count in _invert_table(_IGNORED_COMMANDS).items()
}

# Commands that are surely not a name, and the fonts of macros that nearly everyone defines alike.
_OPERATORS = (
    r"\pm \mp \cup \cap \bigcup \bigcap \circ \odot \otimes \oplus \setminus \bmod \pmod \mod "
    r"\neg \lnot \oint \bullet \dagger \limsup \liminf \uparrow \downarrow \backslash"
)
OPERATORS = frozenset(_OPERATORS.split())
COMMON_MACROS = {
    "E": "bb",
    "R": "bb",
    "P": "bb",
    "Prob": "",
    "Var": "",
    "var": "",
    "Cov": "",
    "cov": "",
}

SUPERSCRIPTS = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿⁱˣᵏ⁽⁾", "0123456789+-nixk()", strict=True))
SUBSCRIPTS = dict(zip("₀₁₂₃₄₅₆₇₈₉₊₋ᵢⱼₖₙₜₘ", "0123456789+-ijkntm", strict=True))

# Short runs of letters that are one name even in LaTeX, where `np` is a product.
_WORDS = (
    "LL KL SS SE Pr var cov Var Cov Exp Bin Ber Poi Gam Dir Geo Ga Be Po cst pdf pmf sd new old"
)
WORDS = frozenset(_WORDS.split())

# Words that stay prose when they stand alone in `\text`.
_PROSE = (
    "if for and or where with when as so then thus hence since because otherwise else is of in "
    "by all at on i.e. e.g. s.t. iff gives implies given let but to"
)
PROSE = frozenset(_PROSE.split())
