"""Rebuild this gallery: `python outputs/build.py`."""

from pathlib import Path

import derive

HERE = Path(__file__).parent


def build_gallery() -> dict[str, str]:
    """The text of each file, by name."""
    normal_mle = derive.mle("x ~ Normal(theta, sigma^2); known sigma")
    normal_map = derive.map("x ~ Normal(theta, sigma^2); theta ~ Normal(mu, 1)")
    coin = derive.map("x ~ Bernoulli(p); p ~ Beta(a, b)")
    mixture = "z_i ~ Categorical(pi); x_i ~ Normal(mu[z_i], v[z_i]); latent z"
    return {
        "normal-mle.md": normal_mle.render("md", full=True),
        "normal-map.md": normal_map.render("md"),
        "normal-map.tex": normal_map.render("tex"),
        "normal_map.py": normal_map.export("numpy"),
        "coin-map.md": coin.render("md", full=True),
        "gamma-mle.md": derive.mle("x ~ Gamma(k, b)").render("md"),
        "mixture-em.md": derive.mle(mixture).render("md"),
        "cloning-categorical.md": derive.loss("a ~ Categorical(softmax(z))").render("md"),
        "cloning-gaussian.md": derive.loss("a ~ Normal(m, 1)").render("md"),
        "notes-report.txt": f"{derive.check((HERE / 'notes.md').read_text('utf-8'))}\n",
    }


if __name__ == "__main__":
    for name, text in build_gallery().items():
        (HERE / name).write_text(text, "utf-8")
