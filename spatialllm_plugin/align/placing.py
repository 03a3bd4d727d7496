"""Measure a scene from a cloud that may first have to be put in its place."""

from contextlib import suppress

from ..cloud.measure import Survey, record_survey, survey_scene
from ..cloud.source import Cloud
from ..errors import SpatialLLMError
from ..progress import Progress
from ..scene.objects import Scene
from .automatic import align_automatically, align_from_afar, is_offset, match_walls, shift_transform
from .control_points import ControlPoints
from .transform import Transform

ENOUGH_TO_MATCH = 20  # buildings
USUALLY_BUILT = 0.9


def measure_in_place(
    scene: Scene,
    cloud: Cloud,
    points: ControlPoints | None,
    map_crss: list[str | None],
    colour: bool,
    correct_offset: bool,
    progress: Progress,
) -> Cloud:
    """Returns the cloud as it was measured. The map is never moved."""
    if points:
        from .fits import fit_cloud

        cloud = fit_cloud(cloud, points, "similarity", progress.part(0, 0.3)).apply(cloud)
        progress = progress.part(0.3, 1)
    elif cloud.crs is None:
        progress.say(f"{cloud.name} has no CRS: matching its buildings to the map's.")
        cloud = align_automatically(cloud, scene, map_crss, progress.part(0, 0.7)).apply(cloud)
        progress = progress.part(0.7, 1)
    # The walls come from the same reading as the measures, so only a cloud with an offset is read twice.
    survey = survey_scene(scene, cloud, colour, correct_offset and not cloud.placement, progress=progress)
    if transform := _correction(scene, cloud, survey, progress):
        cloud = transform.apply(cloud)
        survey = survey_scene(scene, cloud, colour, progress=progress)
    if cloud.placement:
        progress.warn(f"{cloud.name} was {cloud.placement}.")
    record_survey(scene, cloud, survey, progress)
    return cloud


def _correction(scene: Scene, cloud: Cloud, survey: Survey, progress: Progress) -> Transform | None:
    if match := match_walls(survey):
        return shift_transform(cloud, survey, match) if is_offset(match) else None
    if len(survey.walls) < ENOUGH_TO_MATCH:
        return None
    # The wider search takes longer than measuring, so it runs only when many footprints have nothing on them.
    if sum("height_m" in survey.figures[number] for number in survey.walls) < USUALLY_BUILT * len(survey.walls):
        with suppress(SpatialLLMError):
            return align_from_afar(cloud, scene, progress)
    progress.warn(f"The map's outlines do not clearly match the walls in {cloud.name}, so no offset was corrected.")
    return None
