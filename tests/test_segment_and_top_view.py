import laspy
import numpy as np
import pytest
import shapely
from osgeo import gdal
from pyproj import CRS
from pytest import approx
from qgis.core import QgsPointCloudLayer, QgsRasterLayer
from support import ORIGIN, UTM, Site, layer_of, placed, rows_of, shared

gdal.UseExceptions()
CAMPUS, HOUSE = shapely.Point(50, 50).buffer(45) - shapely.box(20, 45, 30, 55), shapely.box(40, 40, 60, 55)


def test_labels_agree_with_shapely_and_all_fields_are_kept(run, town, tmp_path):
    run("segmentcloud", CLOUD=town["CLOUD"], INPUT=f"{town['MAP']}|layername=buildings", OUTPUT=tmp_path / "out.laz")
    before, after = laspy.read(town["CLOUD"]), laspy.read(tmp_path / "out.laz")
    expected = np.zeros(len(before), int)
    source = gdal.OpenEx(town["MAP"])
    for feature in source.GetLayer("buildings"):
        expected[
            shapely.intersects_xy(shapely.from_wkb(bytes(feature.geometry().ExportToWkb())), before.x, before.y)
        ] = feature["id"]
    assert len(set(expected)) > 30
    assert (after.object_id == expected).all()
    assert all(np.array_equal(before[name], after[name]) for name in before.point_format.dimension_names)
    assert after.header.parse_crs() == CRS(UTM)


def test_nested_polygons(run, tmp_path):
    cloud = laspy.read(Site().write(tmp_path / "in.las"))
    layer = layer_of(
        [(HOUSE, {"id": "../house"}), (CAMPUS, {"id": "=campus"}), (shapely.box(900, 0, 910, 9), {"id": "far"})]
    )
    run(
        "segmentcloud",
        CLOUD=tmp_path / "in.las",
        INPUT=layer,
        OUTPUT=tmp_path / "out.copc.laz",
        FOLDER=tmp_path / "each",
        OBJECTS=tmp_path / "t.csv",
        KEEP_OUTSIDE=False,
    )
    house, campus = (shapely.intersects_xy(placed(shape), cloud.x, cloud.y).sum() for shape in (HOUSE, CAMPUS))
    assert np.bincount(laspy.read(tmp_path / "out.copc.laz").object_id).tolist() == [0, house, campus - house]
    assert {path.name: len(laspy.read(path)) for path in (tmp_path / "each").iterdir()} == {
        "_house.laz": house,
        "_campus.laz": campus,
    }
    assert [(row["id"], row["points"]) for row in rows_of(tmp_path / "t.csv")] == [
        ("../house", str(house)),
        ("'=campus", str(campus)),
        ("far", "0"),
    ]
    layer = QgsPointCloudLayer(str(tmp_path / "out.copc.laz"), "out", "copc")
    assert (layer.pointCount(), layer.crs().authid()) == (campus, UTM)
    assert layer.attributes().indexOf("object_id") >= 0


def test_tiles_of_different_formats_and_a_ply(run, tmp_path):
    (tmp_path / "tiles").mkdir()
    first = laspy.read(Site(density=1).write(tmp_path / "tiles" / "a.las"))
    second = laspy.convert(first, point_format_id=3)
    second.change_scaling([0.001] * 3, first.header.offsets + 7)
    second.red[:], second.scan_angle_rank[:] = 999, 12
    second.write(tmp_path / "tiles" / "b.las")
    run("segmentcloud", CLOUD=tmp_path / "tiles", INPUT=layer_of([(HOUSE, {})]), OUTPUT=tmp_path / "out.las")
    merged = laspy.read(tmp_path / "out.las")
    assert merged.xyz == approx(np.vstack([first.xyz] * 2), abs=1e-6)
    assert (merged.red[-1], merged.scan_angle[-1], merged.classification[-1]) == (999, 2000, 2)

    properties = "".join(f"property double {name}\n" for name in ("x", "y", "z", "nx")) + "".join(
        f"property uchar {name}\n" for name in ("red", "green", "blue")
    )
    (tmp_path / "a.ply").write_text(
        f"ply\nformat ascii 1.0\nelement vertex 1\n{properties}end_header\n{ORIGIN[0] + 50.123} {ORIGIN[1] + 50} "
        "3 0.5 255 0 1\n"
    )
    run(
        "segmentcloud",
        CLOUD=tmp_path / "a.ply",
        CLOUD_CRS=UTM,
        INPUT=layer_of([(HOUSE, {})]),
        OUTPUT=tmp_path / "ply.laz",
    )
    point = laspy.read(tmp_path / "ply.laz")
    assert (point.x[0], point.nx[0], point.red[0], point.object_id[0]) == approx(
        (ORIGIN[0] + 50.123, 0.5, 65535, 1), abs=1e-6
    )
    assert point.header.parse_crs().to_epsg() == 32631


def pixel(path, x, y):
    with gdal.Open(str(path)) as raster:
        column, row = gdal.ApplyGeoTransform(gdal.InvGeoTransform(raster.GetGeoTransform()), x, y)
        return raster.ReadAsArray(int(column), int(row), 1, 1).ravel().tolist()


def test_the_top_view_is_in_colour_and_in_place(run, town, tmp_path):
    run("topview", CLOUD=town["CLOUD"], OUTPUT=tmp_path / "top.tif", HEIGHT=tmp_path / "height.tif")
    assert pixel(tmp_path / "top.tif", 500_217, 6_000_251) == [58, 96, 184, 255]  # a metre inside the gym's corner
    assert pixel(tmp_path / "top.tif", 500_215, 6_000_251) == [150, 146, 138, 255]
    assert pixel(tmp_path / "height.tif", 500_380, 6_000_190) == approx([4 + 0.02 * 193 + 46], abs=0.1)
    layer = QgsRasterLayer(str(tmp_path / "top.tif"))
    assert (layer.crs().authid(), layer.rasterUnitsPerPixelX(), layer.width()) == (UTM, 0.5, approx(880, abs=1))


@pytest.mark.parametrize("crs", [UTM, None])
def test_shading_without_colour_noise_or_strays(run, tmp_path, crs):
    site = Site().building(HOUSE, 12)
    site.x[:2], site.y[:2], site.z[:2] = (10, 9e4), (10, 9e4), 300
    run(
        "topview",
        CLOUD=site.write(tmp_path / "a.las", classified=False, crs=crs),
        OUTPUT=tmp_path / "top.tif",
        HEIGHT=tmp_path / "height.tif",
    )
    with gdal.Open(str(tmp_path / "height.tif")) as raster:
        heights = raster.ReadAsArray()
    assert heights.shape[0] < 300
    assert heights.max() == approx(32, abs=0.15)
    with gdal.Open(str(tmp_path / "top.tif")) as raster:
        red, green, _, alpha = raster.ReadAsArray()
    assert (red == green).all()
    assert np.ptp(red[alpha > 0]) > 100


def test_a_top_view_in_feet_has_heights_in_metres(run, tmp_path):
    run(
        "topview",
        CLOUD=shared("data/format_zoo/autzen_trim.laz"),
        RESOLUTION=1,
        OUTPUT=tmp_path / "top.tif",
        HEIGHT=tmp_path / "height.tif",
    )
    with gdal.Open(str(tmp_path / "height.tif")) as raster:
        assert raster.GetGeoTransform()[1] == approx(3.28, abs=0.05)
        assert raster.ReadAsArray().max() == approx(520.51 * 0.3048, abs=0.05)
