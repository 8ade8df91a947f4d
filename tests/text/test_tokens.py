"""The default tokenizer on each writing system."""

import unicodedata

import pytest
from hypothesis import given

from clfast.text import CountVectorizer
from tests.synthetic_data import edge_case_texts


def extract_terms(text, **options):
    return CountVectorizer(**options).build_analyzer()(text)


@pytest.mark.parametrize("normal_form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("किताब पानी लड़की", "किताब पानी लड़की"),
        ("Ọ̀rọ̀ ẹ̀kọ́, ọmọ.", "ọ̀rọ̀ ẹ̀kọ́ ọmọ"),
        ("ó à a o", "ó à a o"),
        ("L’eau qu'il a, un'amica", "l'eau eau qu'il il a un'amica amica"),
        ("d'été jusqu'à aujourd'hui", "d'été été jusqu'à à aujourd'hui"),
        ("it's o'clock, I'll, all's", "it's o'clock i'll all's"),
        ("İstanbul", "istanbul"),
        ("'ng'ombe' ng’ombe ngʼombe", "ng'ombe ng'ombe ng'ombe"),
        ("می\u200cخواهم بروم", "می\u200cخواهم بروم"),
        ("ሰላም፡ለዓለም።", "ሰላም ለዓለም"),
        ("ΟΔΟΣ col·lecció צה״ל", "οδος col·lecció צה״ל"),
        ("hy\u00adphen \ufeffmark snake_case _ well-known", "hyphen mark snake_case well known"),
        ("한국어 단어", "한국어 단어"),
        ("我喜欢猫。你", "我 我喜 喜 喜欢 欢 欢猫 猫 你"),
        ("กินข้าว", "กิน นข้ ข้า าว"),
        ("iPhoneを買う", "iphone を買 買 買う"),
        ("a\r\nb\0c\u2028d 😀", "a b c d"),
    ],
)
def test_default_tokenizer_splits_words(text, expected, normal_form, simd_level):
    actual = extract_terms(unicodedata.normalize(normal_form, text))
    assert actual == unicodedata.normalize("NFC", expected).split()


@pytest.mark.parametrize("clauses", [["我喜欢猫", "你喜欢狗"], ["ฉันชอบกินข้าว", "เขาชอบแมว"]])
def test_clauses_without_spaces_share_features(clauses):
    counts = CountVectorizer().fit_transform(clauses)
    assert (counts @ counts.T)[0, 1] >= 2


def test_strip_accents_preserves_other_combining_marks():
    actual = extract_terms("がき かき Ọ̀rọ̀ café мой мои पानी كَتَبَ", strip_accents="unicode")
    assert actual == "がき かき oro cafe мой мои पानी كتب".split()


@pytest.mark.parametrize(
    "variants",
    [
        ("جميل", "جمـــيل"),
        ("کتاب", "كتاب"),
        ("علی", "علي"),
        ("ışık", "IŞIK"),
        ("Straße", "STRASSE"),
        ("łódź", "lodz"),
        ("Ƙasa", "kasa"),
        ("cœur", "coeur"),
        ("അവൻ", "അവന്\u200d"),
    ],
)
@pytest.mark.parametrize("analyzer", ["word", "char_wb"])
def test_strip_accents_unifies_orthographic_variants(variants, analyzer):
    first_terms, second_terms = (
        extract_terms(word, analyzer=analyzer, strip_accents="unicode") for word in variants
    )
    assert first_terms == second_terms != []
    assert extract_terms(variants[0], analyzer=analyzer) != extract_terms(
        variants[1], analyzer=analyzer
    )


@given(text=edge_case_texts)
@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_nfc_and_nfd_give_the_same_terms(text, analyzer):
    composed, decomposed = (
        unicodedata.normalize(normal_form, text) for normal_form in ("NFC", "NFD")
    )
    assert extract_terms(composed, analyzer=analyzer) == extract_terms(
        decomposed, analyzer=analyzer
    )


def test_lone_surrogate_separates_tokens():
    assert extract_terms("one\ud800two") == ["one", "two"]


def test_stop_words_and_fixed_vocabulary_match_in_any_normal_form():
    decomposed = unicodedata.normalize("NFD", "Ẹ̀kọ́")
    assert extract_terms("ẹ̀kọ́ ọmọ", stop_words=[decomposed]) == ["ọmọ"]
    vectorizer = CountVectorizer(vocabulary=["ọmọ", decomposed])
    assert vectorizer.transform(["ẹ̀kọ́ Ẹ̀KỌ́ ọmọ"]).toarray().tolist() == [[1, 2]]
    assert vectorizer.get_feature_names_out().tolist() == ["ọmọ", decomposed]
