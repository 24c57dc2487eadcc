from stavemill.common.tables import Table, markdown, print_tables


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
