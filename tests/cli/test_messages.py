import pytest

from bayes_linear.cli.messages import in_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('Pass missing="drop".', "Pass --missing drop."),
        ("Sample with draws=2000.", "Sample with --draws 2000."),
        ("Write prior= and sigma= yourself.", "Write --prior and --sigma yourself."),
        ("Raise target_accept towards 1.", "Raise --target-accept towards 1."),
        ("Give prior={'x': Normal(0, 1)}.", "Give --prior 'x=normal:0,1'."),
        ('Use bl.File(path, sheet="..."), or --sheet on the command line.', "Use --sheet."),
        ("The prior Normal(mu=0, sigma=1).", None),
        ("The cell 'sigma=3'.", None),
        ("The rows need offset=.", None),
    ],
)
def test_arguments_become_flags(message, expected):
    assert in_flags(message, ["missing", "draws", "prior", "sigma"]) == (expected or message)
