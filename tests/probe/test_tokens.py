"""Token estimates against counts that tiktoken's `o200k_base` gave for the same texts."""

import pytest

from clawline_probe.tokens import count_tokens

COUNTED = [
    (
        19,
        "The ferry leaves at noon. Count the passengers twice, and tell the skipper about the fog.",
    ),
    (37, "渡轮中午出发。请把乘客清点两遍，并且把起雾的情况告诉船长，不要让任何人留在码头上。"),
    (30, "フェリーは正午に出発します。乗客を二回数えて、霧のことを船長に伝えてください。"),
    (28, "여객선은 정오에 출발합니다. 승객을 두 번 세고 안개에 대해 선장에게 알려 주세요."),
    (27, "Паром отходит в полдень. Пересчитайте пассажиров дважды и скажите капитану о тумане."),
    (27, "تغادر العبارة عند الظهر. عد الركاب مرتين وأخبر القبطان عن الضباب قبل الإبحار."),
    (31, "नौका दोपहर को निकलती है। यात्रियों को दो बार गिनें और कप्तान को कोहरे के बारे में बताएं।"),
    (27, "เรือข้ามฟากออกตอนเที่ยง นับผู้โดยสารสองครั้งและแจ้งกัปตันเรื่องหมอก"),
    (27, "Die Fähre legt mittags ab. Zähle die Fahrgäste zweimal und melde dem Kapitän den Nebel."),
    (
        30,
        "Phà khởi hành lúc trưa. Hãy đếm hành khách hai lần và báo cho thuyền trưởng về sương mù.",
    ),
    (33, "🌊 ⛴️ 🧭 👩\u200d✈️ 🔴🟢 ⚓ 🐟🐟 🌫️ 🕛"),
    (29, "def fare(age: int) -> float:\n    return 0.0 if age < 6 else 12.5  # euros\n"),
    (70, f"{'=' * 80}\nTides\n{'-' * 60}\n" * 10),
]


@pytest.mark.parametrize(("real", "text"), COUNTED, ids=range(len(COUNTED)))
def test_the_estimate_is_within_a_tenth_in_any_script(real, text):
    assert count_tokens(text) == pytest.approx(real, rel=0.1)


def test_a_long_text_that_changes_language_is_sampled_fairly():
    text = "".join(f"{line}\n" * 1_500 for _, line in COUNTED[:2])
    assert count_tokens(text) == pytest.approx(84_000, rel=0.1)
