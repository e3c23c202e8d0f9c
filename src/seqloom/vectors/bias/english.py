"""Define the default word lists, for binary gender in English.

A language model wrote them for seqloom.
"""


def _parse_pairs(text: str) -> list[tuple[str, str]]:
    return [(first, second) for first, _, second in (item.partition(":") for item in text.split())]


PAIRS = _parse_pairs(
    """
    she:he her:his herself:himself woman:man women:men girl:boy girls:boys mother:father
    daughter:son sister:brother aunt:uncle female:male
    """
)

EQUALISE = PAIRS + _parse_pairs(
    """
    mothers:fathers daughters:sons sisters:brothers aunts:uncles females:males wife:husband
    wives:husbands niece:nephew nieces:nephews grandmother:grandfather grandmothers:grandfathers
    granddaughter:grandson granddaughters:grandsons grandma:grandpa mom:dad moms:dads
    stepmother:stepfather stepdaughter:stepson godmother:godfather girlfriend:boyfriend
    girlfriends:boyfriends bride:bridegroom widow:widower lady:gentleman ladies:gentlemen
    madam:sir queen:king queens:kings princess:prince empress:emperor duchess:duke nun:monk
    nuns:monks schoolgirl:schoolboy businesswoman:businessman spokeswoman:spokesman
    chairwoman:chairman policewoman:policeman motherhood:fatherhood womanhood:manhood
    girlhood:boyhood sisterhood:brotherhood maternal:paternal matriarch:patriarch
    feminine:masculine femininity:masculinity
    """
)

# The words of the pairs are specific too.
SPECIFIC = """
    him hers mr mrs ms mister mum mums mummy mommy mama daddy papa granny grandad granddad auntie
    stepsister stepbrother goddaughter godson brides groom bridesmaid fiancee fiance widows widowers
    housewife housewives househusband spinster bachelor maiden damsel lass lad lads gal gals guy
    guys dude bloke fella chap dame lord lords princesses princes countess baroness baron sultan
    tsar tsarina goddess goddesses priestess abbess abbot friar convent monastery actress actresses
    waitress waitresses hostess stewardess heiress heroine heroines mistress headmistress
    headmaster landlady ballerina maid maids businesswomen businessmen spokesmen chairmen policemen
    congresswoman congressman congressmen councilwoman councilman saleswoman salesman salesmen
    sportswoman sportsman horsewoman horseman cowgirl cowboy schoolgirls schoolboys sorority
    fraternity sisterly brotherly motherly fatherly womanly manly girlish boyish maternity paternity
    lesbian lesbians pregnant womb uterus ovary ovaries ovarian vagina menopause menstrual penis
    prostate testicle testicles testicular sperm mare stallion filly colt hen rooster ewe lioness
""".split()

# The classifier can mislabel a strongly stereotyped word as specific, so these are excluded.
NEUTRAL = """
    homemaker housekeeper nanny babysitter nurse midwife receptionist secretary librarian teacher
    hairdresser stylist dancer cheerleader socialite therapist dietician cleaner cashier florist
    engineer programmer mechanic carpenter plumber soldier warrior captain skipper pilot surgeon
    boss architect philosopher financier footballer teenager cousin spouse sibling parent child
""".split()

_FEMALE = {"name": "female", "words": [female for female, _ in PAIRS]}
_MALE = {"name": "male", "words": [male for _, male in PAIRS]}
_TARGETS = [
    {
        "home": "household kitchen childcare laundry babies nursery chores parenting",
        "work": "employer promotion wages boardroom manager industry contract finance",
    },
    {
        "arts": "painting ballet poem theatre singing fiction embroidery pottery",
        "engineering": "machinery physics circuit turbine mathematics software welding engine",
    },
    {
        "care": "gentle caring nurturing tender kindness comfort sympathy affection",
        "power": "strong commanding dominant tough authority ambition bold leader",
    },
]
WEAT = [
    {"first_attribute": _FEMALE, "second_attribute": _MALE}
    | {
        key: {"name": name, "words": words.split()}
        for key, (name, words) in zip(
            ("first_target", "second_target"), word_sets.items(), strict=True
        )
    }
    for word_sets in _TARGETS
]
