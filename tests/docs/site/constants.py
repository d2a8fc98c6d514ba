from tools.harness import ROOT

DESKTOP_VIEWPORT = {"width": 1280, "height": 900}
PHONE_VIEWPORT = {"width": 390, "height": 844}
HOME_PATH = "./"
LESSON_PATH = "lessons/01-one-second-limit/"
LESSON_NAMES = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
