"""Users from a spreadsheet's CSV."""

import pytest
from django.contrib.auth.models import Group, User
from django.core.files.base import ContentFile

from tests.notifications.conftest import deliver
from tests.support.api import Api

pytestmark = pytest.mark.django_db
CSV = 'username,email,last_name,groups,unix_account\nu1,u1@shunter.test,Né,"a, b",u_1\nu2,,,a,\n'
USERS = [("u1", "u1@shunter.test", "Né", ["a", "b"], "u_1"), ("u2", "", "", ["a"], "")]


def imported(admin):
    shown = Api(admin).get("users/").json()["results"][1:]
    return [
        (u["username"], u["email"], u["last_name"], sorted(u["groups"]), u["unix_account"])
        for u in shown
    ]


def run(admin, text, **options):
    return Api(admin).post("user-imports/", {"csv": text, **options}).json()


@pytest.mark.parametrize(
    "content",
    [
        CSV.encode(),
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace("\n", "\r").encode(),
        CSV.replace(",", "\t").replace("a\t b", "a, b").encode("utf-16"),
        CSV.replace(",", ";").encode(),
        CSV.replace("email,last_name", "E-mail, Last Name ").encode(),
        CSV.replace("\n", ",,\n").encode() + b",,,,,,\n\n",
    ],
    ids=["plain", "Excel", "Mac", "Unicode text", "semicolons", "titles", "empty cells"],
)
def test_a_file_as_spreadsheets_save_it_gives_the_same_users(admin, browse, content):
    page = browse(admin).post("/users/import/", {"file": ContentFile(content, "users.csv")}).text
    assert ("Made 2 users" in page, "Ignored" in page, imported(admin)) == (True, False, USERS)


def test_another_encoding_is_refused_with_the_remedy(admin, browse):
    file = ContentFile(CSV.encode("cp1252"), "users.csv")
    assert "CSV UTF-8" in browse(admin).post("/users/import/", {"file": file}).text


def test_a_second_import_adds_and_an_empty_cell_changes_nothing(admin):
    run(admin, CSV)
    outcome = run(admin, "username,email,groups,room\nu1,,c,12\n")
    assert outcome["warnings"] == ["Ignored column 4, 'room'.", "These groups are new: 'c'."]
    assert imported(admin)[0] == ("u1", "u1@shunter.test", "Né", ["a", "b", "c"], "u_1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CSV + "u3,nonsense,,,\n", "Line 4, email"),
        (CSV + "U1,,,,\n", "U1 is on line 2 too"),
        (CSV + ",x@shunter.test,,,\n", "Line 4, username"),
        (CSV + "u3,,,,root\n", "Line 4, unix_account"),
        (CSV + "u3,,,a,b,c\n", "Line 4 has more cells"),
        (CSV + 'u3,"open\n', "is not CSV"),
        ("u1,u1@shunter.test\n", "first row must name the columns"),
        ("username,email,e-mail\nu1,,\n", "two columns called email"),
    ],
)
def test_one_bad_row_is_named_and_nobody_is_imported(admin, text, words):
    assert words in str(run(admin, text))
    assert (User.objects.count(), Group.objects.count()) == (1, 0)


def test_a_dry_run_stores_and_sends_nothing(admin, inbox):
    assert run(admin, CSV, dry_run=True, invite=True)["created"] == ["u1", "u2"]
    deliver()
    assert (imported(admin), inbox.messages) == ([], [])


def test_new_users_are_invited_by_mail_or_else_by_a_link_to_pass_on(admin, inbox):
    assert list(run(admin, CSV, invite=True)["links"]) == ["u2"]
    assert run(admin, CSV, invite=True)["links"] == {}
    deliver()
    assert [mail.recipients for mail in inbox.messages] == [["u1@shunter.test"]]


def test_a_repeated_address_and_an_unknown_account_are_warned_of(admin):
    text = "username,email,unix_account\nu1,a@shunter.test,daemon\nu2,A@shunter.test,deamon\n"
    assert run(admin, text, dry_run=True)["warnings"] == [
        "Line 3: u1 has the address A@shunter.test too.",
        "Line 3: This server has no Unix account deamon. The nodes must have it.",
    ]
