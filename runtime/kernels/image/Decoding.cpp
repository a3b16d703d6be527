// PNG by libpng and JPEG by libjpeg-turbo, set up as TensorFlow sets them up. As there, each op decodes both.
#include "common/Compute.h"
#include "strings/Texts.h"

#include <cstdio>
#include <jpeglib.h>
// After jpeglib.h, on whose settings its list of messages depends.
#include <jerror.h>
#include <png.h>

namespace tensorspool::runtime {
namespace {

/// TensorFlow's limit, which keeps a small file from asking for all the memory.
constexpr int64_t kMostSamples = int64_t{1} << 29;

class JpegReader {
public:
  JpegReader() {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = refuse;
    errors_.emit_message = [](j_common_ptr state, int) {
      if (state->err->msg_code == JWRN_JPEG_EOF)
        refuse(state);
    };
    jpeg_create_decompress(&state_);
  }
  JpegReader(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&state_); }

  Tensor read(std::string_view file, int64_t channels, const Attributes& attributes) {
    require(channels != 4, "JPEG does not support 4 channels");
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(file.begin()), file.size());
    jpeg_read_header(&state_, TRUE);
    channels = channels ? channels : std::min(state_.num_components, 3);
    require(channels != 2, "Invalid JPEG data: it has two components");
    bool isInk =
        channels == 3 && (state_.jpeg_color_space == JCS_CMYK || state_.jpeg_color_space == JCS_YCCK);
    state_.out_color_space = isInk ? JCS_CMYK : channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    state_.do_fancy_upsampling = attributes.getOr("fancy_upscaling", true);
    state_.scale_denom = attributes.getOr<int64_t>("ratio", 1);
    state_.dct_method =
        attributes.getOr<std::string>("dct_method", "") == "INTEGER_ACCURATE" ? JDCT_ISLOW : JDCT_IFAST;
    jpeg_calc_output_dimensions(&state_);
    int64_t height = state_.output_height, width = state_.output_width;
    require(height * width * state_.num_components < kMostSamples, "The JPEG image is too large: ", width,
            " by ", height);
    jpeg_start_decompress(&state_);

    Tensor image(DType::UInt8, {height, width, channels});
    std::vector<uint8_t> inks(isInk ? 4 * width : 0);
    for (int64_t y = 0; y < height; ++y) {
      uint8_t *row = image.data<uint8_t>() + y * width * channels, *decoded = isInk ? inks.data() : row;
      require(jpeg_read_scanlines(&state_, &decoded, 1) == 1, "Invalid JPEG data: it ends early");
      if (isInk)
        convertInks(inks, row);
    }
    jpeg_finish_decompress(&state_);
    return image;
  }

private:
  [[noreturn]] static void refuse(j_common_ptr state) {
    std::array<char, JMSG_LENGTH_MAX> message;
    state->err->format_message(state, message.data());
    fail(Code::InvalidArgument, "Invalid JPEG data: ", message.data());
  }

  /// Adobe's programs store the inks inverted.
  void convertInks(std::span<const uint8_t> inks, uint8_t* rgb) const {
    auto light = [&](size_t at) { return state_.saw_Adobe_marker ? inks[at] : 255 - inks[at]; };
    for (size_t pixel = 0; pixel < inks.size(); pixel += 4)
      for (size_t channel = 0; channel < 3; ++channel)
        *rgb++ = light(pixel + channel) * light(pixel + 3) / 255;
  }

  jpeg_error_mgr errors_{};
  jpeg_decompress_struct state_{};
};

class PngReader {
public:
  PngReader()
      : png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, refuse,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Tensor read(std::string_view file, int64_t channels, DType dtype) {
    if (!info_)
      throw std::bad_alloc();
    unread_ = file;
    png_set_read_fn(png_, &unread_, [](png_structp png, png_bytep to, size_t count) {
      auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(png));
      if (unread.copy(reinterpret_cast<char*>(to), count) < count)
        refuse(png, "it ends early");
      unread.remove_prefix(count);
    });
    png_read_info(png_, info_);
    int64_t height = png_get_image_height(png_, info_), width = png_get_image_width(png_, info_);
    require(height * width < kMostSamples, "The PNG image is too large: ", width, " by ", height);
    bool isDeep = dtype != DType::UInt8 && png_get_bit_depth(png_, info_) == 16;
    channels = convertTo(channels, isDeep);
    int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);

    Tensor image(isDeep ? DType::UInt16 : DType::UInt8, {height, width, channels});
    int64_t rowBytes = image.bytes() / height;
    require(png_get_rowbytes(png_, info_) == static_cast<size_t>(rowBytes),
            "Invalid PNG: its colours cannot be converted");
    for (int pass = 0; pass < passes; ++pass)
      for (int64_t y = 0; y < height; ++y)
        png_read_row(png_, image.data<uint8_t>() + y * rowBytes, nullptr);
    png_read_end(png_, info_);
    return image;
  }

private:
  [[noreturn]] static void refuse(png_structp, png_const_charp message) {
    fail(Code::InvalidArgument, "Invalid PNG: ", message);
  }

  /// 0 stands for the image's own number of channels, which is returned.
  int64_t convertTo(int64_t channels, bool isDeep) {
    int colours = png_get_color_type(png_, info_), depth = png_get_bit_depth(png_, info_);
    bool hasPalette = colours == PNG_COLOR_TYPE_PALETTE, isGray = !(colours & PNG_COLOR_MASK_COLOR),
         hasAlpha = colours & PNG_COLOR_MASK_ALPHA,
         hasClearColour = png_get_valid(png_, info_, PNG_INFO_tRNS);
    if (channels == 0)
      channels = hasPalette ? 3 + hasClearColour : png_get_channels(png_, info_);
    if (channels % 2 == 1 && (hasAlpha || hasClearColour))
      png_set_strip_alpha(png_);
    else if (channels % 2 == 0 && !hasAlpha)
      hasClearColour ? png_set_tRNS_to_alpha(png_)
                     : png_set_add_alpha(png_, (1 << depth) - 1, PNG_FILLER_AFTER);
    isDeep ? png_set_swap(png_) : png_set_strip_16(png_);
    png_set_packing(png_);
    if (hasPalette)
      png_set_palette_to_rgb(png_);
    if (isGray && depth < 8)
      png_set_expand_gray_1_2_4_to_8(png_);
    if (channels < 3 && !isGray)
      png_set_rgb_to_gray(png_, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
    else if (channels >= 3 && isGray)
      png_set_gray_to_rgb(png_);
    return channels;
  }

  png_structp png_;
  png_infop info_;
  std::string_view unread_;
};

template <class To, class From>
Tensor scaled(const Tensor& image, To factor) {
  Tensor result(dtypeFor<To>(), image.shape());
  std::ranges::transform(image.elements<From>(), result.data<To>(),
                         [=](From value) { return static_cast<To>(static_cast<To>(value) * factor); });
  return result;
}

// TensorFlow widens the samples of each format in a way of its own.

Tensor widenedJpeg(const Tensor& image, DType dtype) {
  return dtype == DType::UInt8    ? image
         : dtype == DType::UInt16 ? scaled<uint16_t, uint8_t>(image, 256)
                                  : scaled<float, uint8_t>(image, 1.0 / 255);
}

Tensor widenedPng(const Tensor& image, DType dtype) {
  return dtype == image.dtype()          ? image
         : image.dtype() == DType::UInt8 ? widenedPng(scaled<uint16_t, uint8_t>(image, 257), dtype)
                                         : scaled<float, uint16_t>(image, 1.0 / 65535);
}

void decode(KernelCall& call) {
  std::string_view file = scalarTextIn(call.input(0), "contents");
  int64_t channels = call.attribute<int64_t>("channels");
  DType dtype = call.outputType(0);
  if (file.starts_with("\xff\xd8\xff")) {
    call.setOutput(0, widenedJpeg(JpegReader().read(file, channels, call.attributes()), dtype));
  } else if (file.starts_with("\x89PNG\r\n\x1a\n")) {
    call.setOutput(0, widenedPng(PngReader().read(file, channels, dtype), dtype));
  } else {
    require(file.starts_with("GIF8") || file.starts_with("BM") || file.starts_with("RIFF"),
            file.empty() ? "Input is empty."
                         : "Unknown image file format. One of JPEG, PNG, GIF, BMP, WebP required.");
    try {
      call.runOnHost();
    } catch (Error& error) {
      if (error.code == Code::Unimplemented)
        error.message = "tensorspool decodes only PNG and JPEG images";
      throw;
    }
  }
}

bool acceptsDecode(const Attributes& attributes) {
  auto isAmong = [&](std::string_view name, int64_t otherwise, std::initializer_list<int64_t> values) {
    return std::ranges::count(values, attributes.getOr(name, otherwise)) > 0;
  };
  DType dtype = attributes.getOr("dtype", DType::UInt8);
  std::string method = attributes.getOr<std::string>("dct_method", "");
  return isAmong("channels", 0, {0, 1, 3, 4}) && isAmong("ratio", 1, {1, 2, 4, 8}) &&
         (dtype == DType::UInt8 || dtype == DType::UInt16 || dtype == DType::Float32) &&
         !attributes.getOr("try_recover_truncated", false) &&
         attributes.getOr("acceptable_fraction", 1.F) == 1 &&
         (method.empty() || method == "INTEGER_FAST" || method == "INTEGER_ACCURATE");
}

} // namespace

KernelTable decodingKernels() {
  static constexpr Kernel kTable[] = {{"DecodeJpeg", decode, acceptsDecode},
                                      {"DecodePng", decode, acceptsDecode},
                                      {"DecodeImage", decode, acceptsDecode}};
  return kTable;
}

} // namespace tensorspool::runtime
