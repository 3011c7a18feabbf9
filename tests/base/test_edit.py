from pinsmith.base.edit import Edit, together


def test_an_edit_reads_as_what_to_type():
    edits = [Edit("r.txt:2", "a==1", "a==2"), Edit("r.txt", "", "b<3"), Edit("r.txt:5", "c", "")]
    assert together(edits) == (
        "write `a==2` at r.txt:2, in place of `a==1`, and add `b<3` to r.txt, and remove `c` at r.txt:5"
    )
