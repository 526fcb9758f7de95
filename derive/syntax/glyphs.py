"""The Unicode that stands for each LaTeX command, and how it is spaced."""

from derive.syntax.alphabet import GREEK

# For each kind of atom, its commands, each followed by its glyph.
_TABLE = {
    "letter": r"\ell ℓ \infty ∞ \partial ∂ \nabla ∇ \dots … \ldots … \cdots ⋯ \vdots ⋮ \ddots ⋱ "
    r"\top ᵀ \intercal ᵀ \emptyset ∅ \star * \ast * \forall ∀ \exists ∃ \circ ∘ \prime ′",
    "sign": r"+ + - − \pm ± \mp ∓ \cdot · \times × \div ÷ \cup ∪ \cap ∩ \odot ⊙ \otimes ⊗ "
    r"\setminus ∖ \land ∧ \lor ∨ \wedge ∧ \vee ∨",
    "relation": r"= = := := < < > > \lt < \gt > \le ≤ \leq ≤ \ge ≥ \geq ≥ \ne ≠ \neq ≠ \sim ~ "
    r"\approx ≈ \simeq ≃ \equiv ≡ \propto ∝ \in ∈ \notin ∉ \subset ⊂ \subseteq ⊆ \mid | \to → "
    r"\rightarrow → \longrightarrow → \leftarrow ← \mapsto ↦ \Rightarrow ⇒ \implies ⇒ \iff ⇔ "
    r"\Longrightarrow ⇒ \Leftrightarrow ⇔ \Longleftrightarrow ⇔ \ll ≪ \gg ≫ \succ ≻ \succeq ⪰ "
    r"\prec ≺ \preceq ⪯ \perp ⊥ \parallel ‖ \uparrow ↑ \downarrow ↓ ≤ ≤ ≥ ≥ ≠ ≠ ≈ ≈ ∈ ∈ → →",
    "operator": r"\sum ∑ \prod ∏ \int ∫ \lim lim",
    "open": r"( ( [ [ \{ { \lbrace { \langle ⟨ \lfloor ⌊ \lceil ⌈ \lvert | \lVert ‖",
    "close": r") ) ] ] \} } \rbrace } \rangle ⟩ \rfloor ⌋ \rceil ⌉ \rvert | \rVert ‖",
    "bar": r"| | \vert | \| ‖ \Vert ‖",
    "comma": r", , ; ; : : \colon :",
    "slash": "/ /",
}
ATOMS: dict[str, tuple[str, str]] = {
    **{rf"\{var}{name}": (glyph, "letter") for name, glyph in GREEK.items() for var in ("", "var")},
    **{
        command: (glyph, kind)
        for kind, row in _TABLE.items()
        for command, glyph in zip(row.split()[::2], row.split()[1::2], strict=True)
    },
    **dict.fromkeys(("\\ ", "~", r"\;"), (" ", "space")),
    r"\quad": ("  ", "space"),
    r"\qquad": ("    ", "space"),
}

SUFFIXES = {"!": "!", "'": "′"}
ACCENTS = {
    "hat": "\u0302",
    "bar": "\u0304",
    "tilde": "\u0303",
    "dot": "\u0307",
    "ddot": "\u0308",
    "check": "\u030c",
}
STYLED = {
    ("cal", "L"): "ℒ",
    ("bold", "R"): "ℝ",  # Without amssymb, a bold R stands for the reals.
    **{("bb", plain): glyph for plain, glyph in zip("RNZQC", "ℝℕℤℚℂ", strict=True)},
}

# Only the small letters that common terminal fonts have.
SUPERSCRIPTS = dict(zip("0123456789+−()nikTᵀ′*", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁿⁱᵏᵀᵀ′*", strict=True))
SUBSCRIPTS = dict(zip("0123456789+−=(),ijklmnprstx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎,ᵢⱼₖₗₘₙₚᵣₛₜₓ", strict=True))
