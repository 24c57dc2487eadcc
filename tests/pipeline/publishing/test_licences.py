import pytest

from stavemill.pipeline.publishing.licences import allows_sharing, hub_licence, licence_url


@pytest.mark.parametrize(
    "licence",
    [
        *(
            "CC0-1.0",
            "cc-zero",
            "CC0 1.0 Universal",
            "publicdomain",
            " Public Domain ",
            "Public Domain Mark 1.0",
        ),
        *("cc-by", "CC BY 4.0", "CC-BY-SA-3.0", "Creative Commons Attribution 4.0 International"),
        *("MIT License", "BSD-3-Clause", "Apache License, Version 2.0"),
        *(
            "https://creativecommons.org/licenses/by/4.0/",
            "http://creativecommons.org/publicdomain/zero/1.0/deed.en",
        ),
    ],
)
def test_open_licences_are_known_as_people_spell_them(licence):
    assert allows_sharing(licence)


@pytest.mark.parametrize(
    "licence",
    [
        *(
            None,
            "",
            "all-rights-reserved",
            "license-conflict",
            "cc-by-nc",
            "CC BY-ND 4.0",
            "cc-by-nc-sa",
            "GPL-3.0",
        ),
        *("not public domain", "CC0 (arrangement only)", "unlicensed", "public domain?", "版权 CC0"),
        "https://creativecommons.org/licenses/by-nc/4.0/",
    ],
)
def test_any_other_licence_is_withheld(licence):
    assert not allows_sharing(licence)


@pytest.mark.parametrize(
    ("licence", "url", "on_the_hub"),
    [
        ("cc-zero", "https://creativecommons.org/publicdomain/zero/1.0/", "cc0-1.0"),
        ("publicdomain", "https://creativecommons.org/publicdomain/mark/1.0/", "other"),
        ("CC BY 4.0", "https://creativecommons.org/licenses/by/4.0/", "cc-by-4.0"),
        ("cc-by", "https://creativecommons.org/licenses/by/", "other"),
        (
            "Creative Commons Attribution-ShareAlike 3.0 Unported",
            "https://creativecommons.org/licenses/by-sa/3.0/",
            "cc-by-sa-3.0",
        ),
        (
            "http://creativecommons.org/licenses/by-nc-nd/2.5/deed.de",
            "https://creativecommons.org/licenses/by-nc-nd/2.5/",
            "other",
        ),
        ("MIT License", "https://spdx.org/licenses/MIT.html", "mit"),
        ("bsd 3-clause", "https://spdx.org/licenses/BSD-3-Clause.html", "bsd"),
        ("Apache License, Version 2.0", "https://spdx.org/licenses/Apache-2.0.html", "apache-2.0"),
        ("https://example.org/terms", "https://example.org/terms", "other"),
        ("All rights reserved", "https://rightsstatements.org/vocab/InC/1.0/", "other"),
        ("CC0 (arrangement only)", "https://rightsstatements.org/vocab/CNE/1.0/", "other"),
    ],
)
def test_a_licence_has_an_address_and_no_version_is_made_up(licence, url, on_the_hub):
    assert (licence_url(licence), hub_licence(licence)) == (url, on_the_hub)
