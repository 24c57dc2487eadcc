from stavemill.common.tables import Table, latex, markdown, print_tables


def test_names_stay_text_in_tables(capsys):
    table = Table("Title", ["Model", "Loss"], [["[red]a|<b>", "1"]])
    assert markdown([table]).splitlines()[-1] == r"| \[red\]a\|\<b\> | 1 |"
    print_tables([table])
    assert "[red]a|<b>" in capsys.readouterr().out


def test_a_wide_table_is_split_and_no_figure_is_wrapped(capsys):
    figures = [f"{number}.00 ± 0.01" for number in range(100, 130)]
    print_tables([Table("Title", ["Model", *["Figure"] * 30], [["name", *figures]])])
    printed = capsys.readouterr().out
    assert all(figure in printed for figure in figures)
    assert printed.count("name") > 1


def test_names_stay_text_in_latex():
    printed = latex([Table("Table 2. 5% of $", ["Model", "Loss"], [[r"[a]_\input{x}&", "1.0 ± 0.1"]], "#1")])
    assert r"\caption{5\% of \$. \#1}" in printed
    assert r"{[}a{]}\_\textbackslash{}input\{x\}\& & 1.0 $\pm$ 0.1 \\" in printed.splitlines()
