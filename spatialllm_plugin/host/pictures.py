"""Pictures for a model."""

from pathlib import Path

from qgis.PyQt.QtCore import QBuffer, QIODevice, Qt
from qgis.PyQt.QtGui import QImage, QImageReader, QPainter

from ..errors import SpatialLLMError
from ..llm.messages import Image

LONGEST_SIDE = 1568  # providers scale anything larger down


def picture_for_model(path: Path) -> Image:
    """A JPEG of the pixels alone, upright and without the file's metadata."""
    reader = QImageReader(str(path))
    reader.setAutoTransform(True)
    picture = reader.read()
    if picture.isNull():
        raise SpatialLLMError(
            f"{path.name} cannot be read as a picture ({reader.errorString()}). Save it as PNG or JPEG."
        )
    if max(picture.width(), picture.height()) > LONGEST_SIDE:
        picture = picture.scaled(
            LONGEST_SIDE, LONGEST_SIDE, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        )
    bare = QImage(picture.size(), QImage.Format.Format_RGB32)
    bare.fill(Qt.GlobalColor.white)
    with QPainter(bare) as painter:
        painter.drawImage(0, 0, picture)
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    bare.save(buffer, "JPEG", 88)
    return Image("image/jpeg", bytes(buffer.data()))
