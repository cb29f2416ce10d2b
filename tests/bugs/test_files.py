"""Programs and data as people save them, and what is said about their faults."""

import json

import numpy as np
import pandas as pd
import pytest
from programs import evaluated, read

import custom_steps as cs
from custom_steps.studies.cli import main

PROGRAM = """# Größe \N{EN DASH} a comment
var m[2, 3];
data { n <- dim(y) }
model {
  for (i in 1:n[1]) { for (j in 1:n[2]) { y[i, j] ~ dnorm(m[i, j], 1); m[i, j] = mu.0 * i } }
  /* the prior */ mu.0 ~ dnorm(0, 1.0E-2)
}
"""
Y = np.array([[1, 2, np.nan], [4, 5, -6e-1]])
SPELLINGS = {
    "old dump": '"y" <-\nstructure(c(1, 4, 2, 5, NA, -6e-1), .Dim = as.integer(c(2, 3)))\n'
    "`a` <- 1L",
    "new dump": "y <- structure(c(1L, 4, 2, 5, NA_real_, -.6), dim = 2:3, "
    'dimnames = list(c("a", "b"), NULL))',
    "WinBUGS": "list(y = structure(.Data = c(1, 2, NA, # a row\n 4, 5, -0.6), .Dim = c(2, 3)))",
    "dput": "list(y = structure(c(1, 4, 2, 5, NA, -0.6), dim = 2:3), label = 'x')",
    "titled": "Data:\nlist(y = structure(c(1, 4, 2, 5, NA, \N{EN DASH}0.6), dim = 2:3))",
    "rectangle": "# rows\ny[,1]\ty[, 3] x[] y[,2]\n1 NA 0 2\n\n4 -0.6 0 5\nEND\n",
    "jsonlite": json.dumps({"y": [[1, 2, "NA"], [4, 5, -0.6]]}),
    "JSON": json.dumps({"y": [[1, 2, None], [4, 5, -0.6]]}),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_data(tmp_path, spelling, encoding):
    program, data = tmp_path / "model.bug", tmp_path / "data.txt"
    program.write_text(PROGRAM, encoding, newline="\r\n")
    data.write_text(SPELLINGS[spelling], encoding, newline="\r\n")
    model = cs.read_bugs(program, data)
    found = evaluated(model, {"mu.0": 1.0, "y[1,3]": 7.0}, ["y"])[1]["y"]
    np.testing.assert_array_equal(found, np.nan_to_num(Y, nan=7))


def test_a_frame_with_text_and_missing_values():
    frame = pd.DataFrame({"y": pd.array([3, None, 1], "Int64"), "town": list("abc")})
    model = read("for (i in 1:length(y)) { y[i] ~ dpois(2) }", **frame)
    np.testing.assert_array_equal(evaluated(model, {"y[2]": 5}, ["y"])[1]["y"], [3, 5, 1])


def test_data_under_another_spelling():
    with pytest.warns(UserWarning, match=r"Y_obs is not used, and y\.obs has no data"):
        read("y.obs ~ dpois(2)", Y_obs=1)


def test_partial_inits_are_completed_from_the_parents():
    text = "mu ~ dnorm(0, 1)\n for (i in 1:3) { x[i] ~ dnorm(mu + i, 1) }"
    inits = {"mu": 10, "x": [np.nan, -1, np.nan], ".RNG.name": "base::Wichmann-Hill"}
    np.testing.assert_array_equal(read(text, inits).initial_point()["x"], [11, -1, 13])
    with pytest.warns(UserWarning, match="Mu belong to no"):
        read(text, {"Mu": 1})


FAULTS = {
    "a ~ dnorm(0, 1)\n b <- a +* 2": "line 2: syntax error at '\\*'",
    "a ~ dnorm(0, 1)\n b <- a $ 2": "line 2: syntax error at '\\$'",
    "a ~ dnorm(0, 1)\n b ~ dnorm(mu, 1)": "line 2: mu is not defined",
    "a[1] ~ dexp(1)\n a[3] <- 1\n b <- sum(a)": r"line 3: a\[2\] is not defined",
    "b ~ dnorm(gaps[2], 1)": r"line 1: gaps\[2\] is not defined, and has no data",
    "a[1:2] ~ ddirch(c(1, 1))\n a[2] <- 1": r"line 2: a\[2\] is defined twice: .* line 1",
    "for (i in 1:2) { a ~ dexp(1) }": "a is defined twice: the loop",
    "gaps[1] <- 2": r"gaps\[1\] is defined here, and is also in the data",
    "a <- b + 1\n b ~ dnorm(a, 1)": "depends on itself",
    "for (i in 1:3) { a[i] <- a[4 - i] }": r"a\[1\] depends on itself",
    "\n for (i in 1:4) { b[i] <- gaps[i] }": "line 2: index 4 is out of range .* gaps",
    "b <- gaps[1, 1]": "gaps is an array of 3, but is given 2 subscript",
    "b <- gaps[1.5]": "subscript of gaps must be a whole number",
    "b <- sum(gaps[3:1])": "runs backwards",
    "n ~ dpois(3)\n for (i in 1:n) { a[i] ~ dexp(1) }": "line 2: the range of i .* n does not",
    "for (i in 1:2) { gaps[2 * i - 1] ~ dnorm(gaps[5 - 2 * i], 1) }": "depends on itself",
    "gaps[1] ~ dinterval(gaps[3], 3)": r"gaps\[1\] is 1, which the other data contradict",
    "a <- c(1, 2) %*% t(c(1, 2))": "transpose cannot be on the right",
    "for (i in 1:2) { m[i, 1:2] <- c(3, i) }\n a ~ dmnorm(c(0, 0), m)": "must be symmetric",
    "a ~ dnorm(0)": "a ~ dnorm, it takes 2",
    "a ~ dnrom(0, 1)": "dnrom is unknown",
    "a ~ dexp(1)\n b <- cut(a)": "line 2: .* cut is unknown, or not supported",
    "a <- exp(1, 2)": "exp cannot take 2",
    "a[1:2] ~ dnorm(0, 1)": "a draw is a scalar, but a here is an array of 2",
    "gaps ~ dmulti(c(1, 1, 1), 9)": "only partly observed",
    "gaps[3] ~ dpois(1)": "each value of gaps must be a whole number, and not 2.5",
    "a ~ dexp(1)\n gaps[3] ~ dbeta(a, 1)": r"line 2: .*gaps\[3\] is 2.5, but must be at most 1",
    "a ~ dexp(1)\n gaps[3] ~ dsum(a, 1)": "a sum of reals such as a cannot be observed",
    "data { a ~ dexp(1) } model { b ~ dexp(a) }": "a is random, and a data block",
    f"a <- {'exp(' * 5000}1{')' * 5000}": "nested more than 100 deep",
    "for (i in 1:1e6) { for (j in 1:1e6) { a[i, j] <- 1 } }": "the loop over j .* the limit",
    "a[1e12] <- 1": "a has 1,000,000,000,000 elements",
}


@pytest.mark.parametrize("text", FAULTS, ids=lambda text: text[:40])
def test_a_fault_gets_one_line(text):
    with pytest.raises(ValueError, match=FAULTS[text]) as error:
        read(text, gaps=[1, np.nan, 2.5])
    assert "test.bug, line" in str(error.value) and "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('y <- 1\nz <- system("ls")', "line 2: system.* is never run"),
        ("y <- c(1,, 2)", "is a comma missing or doubled"),
        ("y <- c(1 2)", "is a comma missing or doubled"),
        ("y <- structure(1:5, dim = 2:3)", "2 x 3 is given 5 values"),
        ("", "holds no data"),
        ("x,y\n1,2", "seems to be a table"),
        ("x[] y[]\n1 2\n1 951 2\nEND", "line 3: expected 2 values, and found 3"),
        ("x[] y[]\n1 2,5\nEND", "line 2: '2,5' is neither NA nor a number"),
        ("y[] y[]\n1 2\nEND", "line 1: a column is given twice"),
        ("y[] y[,1]\n1 2\nEND", "differ in their number of subscripts"),
        ("y[] x\n1 2\nEND", "'x' is no column"),
        ('{"y": [1, "n/a"]}', "y must be a number, .* not 'n/a'"),
        ("y <- 1\0", "not plain text"),
        ("y <- 1; y <- 2", "y is given twice"),
        ('{"y": [[1], [2, 3]]}', "y must be a number, or an array"),
        ('y <- c("a", "b")', "y must be a number"),
    ],
)
def test_a_fault_in_the_data(tmp_path, text, cause):
    (tmp_path / "model.bug").write_text(PROGRAM, "utf-8")
    (tmp_path / "data.R").write_text(text)
    with pytest.raises(ValueError, match=f"data.R.*{cause}"):
        cs.read_bugs(tmp_path / "model.bug", tmp_path / "data.R")


@pytest.mark.parametrize(
    ("distribution", "last", "cause"),
    [
        ("dbinom(p, n[i])", 4, "at most 3"),
        ("dpois(p)", -1, "at least 0"),
        ("dcat(n)", 0, "at least 1"),
        ("dcat(n)", 3, "at most 2"),
        ("dlnorm(p, 1)", 0, "above 0"),
        ("dunif(p, n[i])", 3.5, "at most 3"),
        ("dnorm(p, 1) T(1, )", 0.5, "at least 1"),
        ("dnorm(p, 1)", np.inf, "finite"),
    ],
)
def test_impossible_data_are_named(distribution, last, cause):
    text = f"p ~ dbeta(1, 1)\n for (i in 1:2) {{ y[i] ~ {distribution} }}"
    read(text, y=[1, 2], n=[9, 3])
    with pytest.raises(ValueError, match=rf"line 2: .*y\[2\] is {last}, but must be {cause}"):
        read(text, y=[1, last], n=[9, 3])


def test_a_program_copied_from_a_page(tmp_path):
    path = tmp_path / "model.bug"
    text = "Model {\r a \N{TILDE OPERATOR} dexp(1)\r b <\N{MINUS SIGN} \N{EN DASH}2 * a }"
    path.write_text(text, "utf-8")
    assert evaluated(cs.read_bugs(path), {"a": 3.0}, ["b"])[1]["b"] == -6


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in {"m.bug": PROGRAM, "d.R": SPELLINGS["old dump"], "i.R": "mu.0 <- 2"}.items():
        (tmp_path / name).write_text(text, "utf-8")
    assert main(["plan", "m.bug", "--data", "d.R"]) == 0
    assert "mu.0" in capsys.readouterr().out
    assert main(["run", "m.bug", "--data", "d.R", "--inits", "i.R", "--main-only"]) == 0
    assert "mu.0" in (tmp_path / "out/m/report.html").read_text("utf-8")
    assert main(["plan", "m.bug"]) == 1
    assert "m.bug, line 3: y is not defined" in capsys.readouterr().err
