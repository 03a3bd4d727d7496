"""Measure a scene from a cloud that may first have to be put in its place."""

from ..cloud.measure import record_survey, survey_scene
from ..cloud.source import Cloud
from ..progress import Progress
from ..scene.objects import Scene
from .automatic import align_automatically, is_offset, match_walls, shift_transform
from .control_points import ControlPoints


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
    if (match := match_walls(survey)) and is_offset(match):
        cloud = shift_transform(cloud, survey, match).apply(cloud)
        survey = survey_scene(scene, cloud, colour, progress=progress)
    if cloud.placement:
        progress.warn(f"{cloud.name} was {cloud.placement}.")
    record_survey(scene, cloud, survey, progress)
    return cloud
