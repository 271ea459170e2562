/* Preloaded, this answers Video4Linux's requests for the files that tests/support/devices.py writes.
 * Such a file holds the header below and then the frames, which FFmpeg maps as it would a driver's buffers.
 * Frame n is captured at n / fps on the monotonic clock, and shows image n % count. Deleting the file unplugs it. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000LL
#define DELAY (SECOND / 25) /* from capture to delivery */

struct header {
    char magic[8], card[32];
    uint32_t capabilities, format, width, height, fps, count, slot, error, sizes[256];
};

static int64_t next;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static int dequeue(const struct header *camera, struct v4l2_buffer *buffer) {
    int64_t captured = next * SECOND / camera->fps, due = captured + DELAY;
    struct timespec until = {due / SECOND, due % SECOND};
    int error = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    if (error) return error;
    buffer->index = next++ % camera->count;
    buffer->bytesused = camera->sizes[buffer->index];
    buffer->flags = V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC | (buffer->bytesused ? 0 : V4L2_BUF_FLAG_ERROR);
    buffer->timestamp = (struct timeval){captured / SECOND, captured % SECOND / 1000};
    return 0;
}

static int answer(const struct header *camera, uint32_t request, void *argument) {
    union {
        struct v4l2_capability capability;
        struct v4l2_fmtdesc description;
        struct v4l2_frmsizeenum size;
        struct v4l2_frmivalenum interval;
        struct v4l2_format format;
        struct v4l2_streamparm settings;
        struct v4l2_requestbuffers buffers;
        struct v4l2_buffer buffer;
        int input;
    } *it = argument;
    switch (request) {
    case VIDIOC_QUERYCAP:
        memcpy(it->capability.card, camera->card, sizeof camera->card);
        it->capability.device_caps = camera->capabilities | V4L2_CAP_STREAMING;
        it->capability.capabilities = it->capability.device_caps | V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_DEVICE_CAPS;
        return 0;
    case VIDIOC_ENUM_FMT:
        it->description.pixelformat = camera->format;
        return it->description.index || it->description.type != V4L2_BUF_TYPE_VIDEO_CAPTURE ? EINVAL : 0;
    case VIDIOC_ENUM_FRAMESIZES:
        it->size.type = V4L2_FRMSIZE_TYPE_DISCRETE;
        it->size.discrete = (struct v4l2_frmsize_discrete){camera->width, camera->height};
        return it->size.index || it->size.pixel_format != camera->format ? EINVAL : 0;
    case VIDIOC_ENUM_FRAMEINTERVALS:
        it->interval.type = V4L2_FRMIVAL_TYPE_DISCRETE;
        it->interval.discrete = (struct v4l2_fract){1, camera->fps};
        return it->interval.index || it->interval.height != camera->height ? EINVAL : 0;
    case VIDIOC_G_INPUT:
        it->input = 0;
        return 0;
    case VIDIOC_S_FMT:
        if (camera->error) return camera->error;
        /* fall through */
    case VIDIOC_G_FMT:
        it->format.fmt.pix = (struct v4l2_pix_format){camera->width, camera->height, camera->format, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_G_PARM:
    case VIDIOC_S_PARM:
        it->settings.parm.capture.capability = V4L2_CAP_TIMEPERFRAME;
        it->settings.parm.capture.timeperframe = (struct v4l2_fract){1, camera->fps};
        return 0;
    case VIDIOC_REQBUFS:
        it->buffers.count = camera->count;
        return 0;
    case VIDIOC_QUERYBUF:
        it->buffer.length = camera->slot;
        it->buffer.m.offset = (it->buffer.index + 1) * camera->slot;
        return 0;
    case VIDIOC_STREAMON:
        next = now() * camera->fps / SECOND + 1;
        return 0;
    case VIDIOC_DQBUF:
        return dequeue(camera, &it->buffer);
    case VIDIOC_ENUMINPUT:
    case VIDIOC_QBUF:
    case VIDIOC_STREAMOFF:
        return 0;
    }
    return ENOTTY;
}

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct header camera;
    struct stat status;
    if (_IOC_TYPE(request) != 'V' || pread(file, &camera, sizeof camera, 0) != sizeof camera ||
        memcmp(camera.magic, "stand-in", 8) || fstat(file, &status))
        return syscall(SYS_ioctl, file, request, argument);
    errno = status.st_nlink ? answer(&camera, request, argument) : ENODEV;
    return errno ? -1 : 0;
}
