// rocblas_gemm_ex as plain loops over column-major matrices, queued on the handle's stream like any other work.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime/runtime.h"

struct BlasHandle {
    int device;
    Stream* stream;
};

namespace {

constexpr int NOT_IMPLEMENTED = 2, INVALID_SIZE = 4, BLAS_INVALID_VALUE = 11;
constexpr int OPERATION_NONE = 111, OPERATION_TRANSPOSE = 112;
constexpr int F16 = 150, F32 = 151, BF16 = 168;

struct Matrix {
    const char* values;
    int type;
    // As it is stored.
    size_t rows, columns, stride;

    size_t element_bytes() const { return type == F32 ? 4 : 2; }

    void check(int device) const {
        if (rows == 0 || columns == 0) return;
        check_device_range("rocblas_gemm_ex", device, values, ((columns - 1) * stride + rows) * element_bytes());
    }

    float at(size_t row, size_t column) const {
        uint32_t bits = 0;
        memcpy(&bits, values + (column * stride + row) * element_bytes(), element_bytes());
        if (type == F16) return __builtin_bit_cast(_Float16, uint16_t(bits));
        return __builtin_bit_cast(float, type == BF16 ? bits << 16 : bits);
    }

    // Its columns, or its rows, one after another.
    std::vector<float> lines(bool by_column) const {
        std::vector<float> all(rows * columns);
        for (size_t column = 0; column < columns; column++) {
            for (size_t row = 0; row < rows; row++) {
                all[by_column ? column * rows + row : row * columns + column] = at(row, column);
            }
        }
        return all;
    }
};

// The stored form of an operand that has this shape after `operation`.
Matrix operand(const void* values, int type, int operation, size_t rows, size_t columns, size_t stride) {
    if (operation == OPERATION_TRANSPOSE) std::swap(rows, columns);
    return {static_cast<const char*>(values), type, rows, columns, stride};
}

}  // namespace

extern "C" {

int rocblas_create_handle(BlasHandle** handle) {
    ENTER;
    *handle = new BlasHandle{current_device(), nullptr};
    return SUCCESS;
}

int rocblas_set_stream(BlasHandle* handle, Stream* stream) {
    handle->stream = stream;
    return SUCCESS;
}

int rocblas_destroy_handle(BlasHandle* handle) {
    delete handle;
    return SUCCESS;
}

int rocblas_gemm_ex(BlasHandle* handle, int a_operation, int b_operation, int m, int n, int k, const float* alpha,
                    const void* a_values, int a_type, int a_stride, const void* b_values, int b_type, int b_stride,
                    const float* beta, const void* c_values, int c_type, int c_stride, float* d_values, int d_type,
                    int d_stride, int compute_type, int algorithm, int32_t solution, uint32_t flags) {
    ENTER;
    if (handle->device != current_device()) violation("a rocBLAS handle is used on another device");
    for (int operation : {a_operation, b_operation}) {
        if (operation != OPERATION_NONE && operation != OPERATION_TRANSPOSE) return BLAS_INVALID_VALUE;
    }
    bool inputs_known = a_type == b_type && (a_type == F32 || a_type == F16 || a_type == BF16);
    if (!inputs_known || c_type != F32 || d_type != F32 || compute_type != F32) return NOT_IMPLEMENTED;
    if (algorithm != 0 || solution != 0 || flags != 0) return NOT_IMPLEMENTED;
    if (std::min({m, n, k, a_stride, b_stride, c_stride, d_stride}) < 0) return INVALID_SIZE;
    Matrix a = operand(a_values, a_type, a_operation, m, k, a_stride);
    Matrix b = operand(b_values, b_type, b_operation, k, n, b_stride);
    Matrix c = operand(c_values, F32, OPERATION_NONE, m, n, c_stride);
    Matrix d = operand(d_values, F32, OPERATION_NONE, m, n, d_stride);
    for (const Matrix& matrix : {a, b, c, d}) {
        if (matrix.stride < matrix.rows) return INVALID_SIZE;
    }

    enqueue(handle->stream, [=, alpha = *alpha, beta = *beta, device = handle->device] {
        for (const Matrix& matrix : {a, b, c, d}) matrix.check(device);
        std::vector<float> a_rows = a.lines(a_operation == OPERATION_TRANSPOSE);
        std::vector<float> b_columns = b.lines(b_operation == OPERATION_NONE);
        for (size_t column = 0; column < d.columns; column++) {
            for (size_t row = 0; row < d.rows; row++) {
                float sum = 0;
                for (int i = 0; i < k; i++) sum += a_rows[row * k + i] * b_columns[column * k + i];
                // With beta 0, BLAS does not read C.
                d_values[column * d.stride + row] = alpha * sum + (beta == 0 ? 0 : beta * c.at(row, column));
            }
        }
    });
    return SUCCESS;
}

}  // extern "C"
