/* How each file format maps to a bundle. Readers give f64 coordinates, and observations in the file's order.
 *
 * BAL      `cameras`.
 * Bundler  `cameras`, whose convention is Bundler's own. An unregistered camera is a row of zeros, focal length
 *          included, that no observation refers to.
 * NVM      `poses`, `image_names`, and one NVM_RADIAL lens (f, 0, 0, r) for each image: see common/lens_models.h.
 *          Observations are measured from the middle of the image.
 * COLMAP   `poses`, lenses as listed, and all the optional members.
 *
 * Whatever changes a bundle's geometry keeps the order of the cameras, points and observations that stay, passes on its
 * other members and attributes, and brings POINT_ERROR up to date. */
#pragma once

#include "protocol/object.h"

/* Fields of the points. */
#define POINT_COLORS "colors" /* u8 [P, 3]; not from BAL */
#define POINT_ERROR "error"   /* f64 [P], from COLMAP: the mean length of the point's residuals, or -1 if unknown */
#define POINT_COVARIANCE "point_covariance" /* f64 [P, 3, 3] */

#define POSE_COVARIANCE "pose_covariance"     /* f64 [C, 6, 6] */
#define CENTRE_COVARIANCE "centre_covariance" /* f64 [C, 3, 3] */

/* What the writers need to give a file back whole. They do without any that no longer fits the bundle. */
#define KEYPOINT_INDEX META_ARRAYS "keypoint_index"   /* i32 [O]: each observation's number within its image */
#define KEYPOINTS META_ARRAYS "keypoints"             /* f64 [K, 2]: COLMAP's, matched or not, image after image */
#define KEYPOINT_STARTS META_ARRAYS "keypoint_starts" /* i64 [C + 1]: where each image's keypoints begin */
#define KEYPOINT_POINTS META_ARRAYS "keypoint_points" /* i64 [K]: the id of the point that each saw, or -1 */
#define FRAME_IDS META_ARRAYS "frame_ids"       /* i64 [C, 2]: each image's frame and rig, if COLMAP listed them */
#define RIG_SENSORS META_ARRAYS "rig_sensors"   /* i64 [S, 4]: see RigSensor in rigs.h */
#define SENSOR_POSES META_ARRAYS "sensor_poses" /* f64 [S, 6]: from the rig to each sensor */
#define FRAME_DATA \
    META_ARRAYS "frame_data" /* i64 [D, 4]: what frames hold besides images: frame, type, sensor and id */
#define RIG_IDS                                                                                          \
    META_ARRAYS "rig_ids" /* i64 [R, 2]: 0.1.0 stored rigs of one camera so: the rig's id and the lens's \
                           */
