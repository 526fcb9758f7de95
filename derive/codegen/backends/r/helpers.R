as_array <- function(name, given, ndim) {
  if (is.data.frame(given)) given <- as.matrix(given)
  if (!is.numeric(given) && !is.logical(given)) stop(name, " must hold numbers", call. = FALSE)
  if (length(given) == 0) stop(name, " is empty", call. = FALSE)
  if (ndim > 2 || length(dim(given)) > 2) {
    if (length(dim(given)) != ndim) stop(name, " must have ", ndim, " dimensions", call. = FALSE)
    return(array(as.double(given), dim(given)))
  }
  if (ndim == 2) return(matrix(as.double(given), NROW(given)))
  if (NCOL(given) > 1 || (ndim == 0 && length(given) > 1)) {
    stop(name, " must be ", if (ndim == 0) "a single number" else "a vector", call. = FALSE)
  }
  as.double(given)
}

# Return a constant with `size` entries. A scalar is recycled.
as_vector <- function(name, given, size) {
  values <- as_array(name, given, 1)
  if (length(values) > 1) require_size(name, length(values), size)
  rep_len(values, size)
}

require_size <- function(name, actual, expected) {
  if (actual != expected) {
    stop(name, " has ", actual, " entries along an axis; expected ", expected, call. = FALSE)
  }
}

# Return `message` with the first level at which `holds` is not TRUE.
# `levels` has, for each axis of `holds`, the levels of the label that indexes it, or NULL.
describe_failure <- function(holds, message, levels) {
  if (length(levels) == 0) return(message)
  index <- arrayInd(which(!holds %in% TRUE)[1], dim(as.array(holds)))
  axes <- which(lengths(levels) > 0)
  values <- vapply(axes, function(axis) as.character(levels[[axis]][index[axis]]), "")
  paste(message, "for", paste(names(levels)[axes], "=", values, collapse = ", "))
}

require <- function(holds, message, levels = NULL) {
  if (!isTRUE(all(holds))) stop(describe_failure(holds, message, levels), call. = FALSE)
}

require_maximum <- function(holds, message, levels = NULL) {
  if (isTRUE(all(holds))) return(invisible())
  stop(errorCondition(describe_failure(holds, message, levels), class = "no_maximum"))
}

warn_unless <- function(holds, message, levels = NULL) {
  if (isTRUE(all(holds))) return(invisible())
  warning("not unique: ", describe_failure(holds, message, levels), call. = FALSE)
}

# Return the levels that the list of `labels` shares: those of a factor that occur, in its order,
# or the sorted distinct values. Numbers are codes from 0 if `count` is given or `ranks_numbers` is
# FALSE. Their number is then `count`, the length of `per_level`, or the largest code plus 1.
find_levels <- function(labels, count, ranks_numbers, per_level = NULL) {
  name <- paste(names(labels), collapse = " and ")
  labels <- lapply(labels, function(each) if (is.data.frame(each)) as.matrix(each) else each)
  require(lengths(labels) > 0, paste(name, "is empty"))
  is_missing <- function(each) anyNA(each) || (!is.numeric(each) && "" %in% each)
  require(!vapply(labels, is_missing, TRUE), paste(name, "must have no missing label"))
  is_number <- vapply(labels, function(each) is.numeric(each) || is.logical(each), TRUE)
  require(is_number == is_number[1], paste("the labels in", name, "must have one type"))
  if (is_number[1] && !(ranks_numbers && is.null(count))) {
    codes <- unlist(labels, use.names = FALSE)
    if (is.null(count) && length(per_level) > 1) count <- length(per_level)
    if (is.null(count)) {
      require(codes >= 0 & codes <= 1e6, paste(name, "must be a label from 0 to 1000000"))
      count <- floor(max(codes)) + 1
    }
    return(structure(seq_len(count) - 1L, are_codes = TRUE))
  }
  if (!is_number[1] && !all(vapply(labels, is.factor, TRUE))) labels <- lapply(labels, as.character)
  levels <- as.vector(sort(unique(unlist(labels, use.names = FALSE)), method = "radix"))
  message <- paste(name, "must have", count, "distinct labels, but it has", length(levels))
  require(length(levels) == count, message)
  levels
}

# Return the position of each label among `levels`, counted from 0.
encode_labels <- function(labels, levels) {
  if (is.data.frame(labels)) labels <- as.matrix(labels)
  if (isTRUE(attr(levels, "are_codes"))) return(labels)
  codes <- match(if (is.character(levels)) as.character(labels) else labels, levels) - 1
  structure(codes, dim = dim(labels))
}

# Return a named vector in the order of `levels`. Other values are returned unchanged.
order_by_level <- function(name, values, levels) {
  if (is.null(names(values)) || length(values) == 1) return(values)
  if (isTRUE(attr(levels, "are_codes")) && !setequal(names(values), levels)) return(values)
  require(setequal(names(values), levels), paste("the names of", name, "must be the levels"))
  values[as.character(levels)]
}

# Name each axis of `values` by its entry in `levels`.
set_level_names <- function(values, levels) {
  if (length(levels) == 1) return(setNames(as.vector(values), levels[[1]]))
  structure(values, dimnames = lapply(levels, as.vector))
}

# Return the position in an array of `shape` that each row of the `codes` selects.
flatten_codes <- function(codes, shape) {
  strides <- cumprod(c(1, unlist(shape)))[seq_along(codes)]
  Reduce(`+`, Map(`*`, codes, strides)) + 1
}

# Index `values` by the vectors of `codes` along `axes`. The rows are the first axis of the result.
gather_rows <- function(values, axes, codes) {
  shape <- dim(as.array(values))
  flat <- matrix(aperm(as.array(values), c(axes, seq_along(shape)[-axes])), prod(shape[axes]))
  rows <- flat[flatten_codes(codes, shape[axes]), , drop = FALSE]
  if (length(axes) == length(shape)) as.vector(rows) else array(rows, c(nrow(rows), shape[-axes]))
}

# Return an array of `shape` in which `values` vary along `axes` and are repeated along the others.
broadcast_to <- function(values, axes, shape) {
  permutation <- c(axes, seq_along(shape)[-axes])
  aperm(array(values, shape[permutation]), order(permutation))
}

# Return the row numbers for each combination of `codes`, in an array of `shape`.
make_segments <- function(codes, shape) {
  positions <- as.integer(flatten_codes(codes, shape))
  rows <- split(seq_along(positions), factor(positions, seq_len(prod(unlist(shape)))))
  list(rows = unname(rows), shape = unlist(shape), row_count = length(positions))
}

# Apply `statistic` to the row numbers of each segment. It returns an array of `row_shape`.
map_segments <- function(segments, statistic, row_shape = NULL) {
  shape <- c(segments$shape, unlist(row_shape))
  results <- vapply(segments$rows, statistic, numeric(prod(unlist(row_shape))))
  if (length(shape) == 1) results else array(t(results), shape)
}

reduce_segments <- function(segments, values, row_shape, reduce) {
  values <- matrix(values, segments$row_count, prod(unlist(row_shape)))
  statistic <- function(rows) vapply(seq_len(ncol(values)), function(j) reduce(values[rows, j]), 0)
  map_segments(segments, statistic, row_shape)
}

compute_segment_sum <- function(segments, values, row_shape = NULL) {
  reduce_segments(segments, values, row_shape, sum)
}

# The mean of a segment without rows is 0.
compute_segment_mean <- function(segments, values, row_shape = NULL) {
  reduce_segments(segments, values, row_shape, function(x) if (length(x) > 0) mean(x) else 0)
}

compute_segment_max <- function(segments, values, row_shape = NULL) {
  reduce_segments(segments, values, row_shape, function(x) max(x, -Inf))
}

compute_segment_min <- function(segments, values, row_shape = NULL) {
  reduce_segments(segments, values, row_shape, function(x) min(x, Inf))
}

compute_segment_log_sum_exp <- function(segments, values, row_shape = NULL) {
  reduce_segments(segments, values, row_shape, function(x) log_sum_exp(c(x, -Inf)))
}

select_segment_quantile <- function(segments, values, level, weights, side) {
  level <- rep_len(level, length(values))
  weights <- rep_len(weights, length(values))
  map_segments(segments, function(rows) {
    select_quantile(values[rows], level[rows[1]], weights[rows], side)
  })
}

solve_segment_least_squares <- function(segments, y, design, weights, penalty, center) {
  weights <- rep_len(weights, length(y))
  statistic <- function(rows) {
    solve_least_squares(y[rows], design[rows, , drop = FALSE], weights[rows], penalty, center)
  }
  map_segments(segments, statistic, ncol(design))
}

# Return 1, or a power of two near the largest value if squares may overflow or underflow.
choose_unit <- function(...) {
  size <- max(abs(c(...)))
  if (is.finite(size) && size > 0 && abs(log10(size)) > 30) 2^floor(log2(size)) else 1
}

restore_unit <- function(name, value, unit) {
  size <- max(abs(value * unit))
  is_valid <- is.finite(size) && (size >= .Machine$double.xmin || all(value == 0))
  require(is_valid, paste(name, "is beyond floating point; give the data in another unit"))
  value * unit
}

# Drop `start` rows at the start of `series` and `end` rows at its end.
trim_rows <- function(series, start, end) {
  rows <- (start + 1):(NROW(series) - end)
  if (is.matrix(series)) series[rows, , drop = FALSE] else series[rows]
}

# Like ifelse(), but a scalar `test` selects the whole of `yes` or `no`.
select_where <- function(test, yes, no) {
  if (length(test) > 1 || is.na(test)) ifelse(test, yes, no) else if (test) yes else no
}

log_sum_exp <- function(logs) {
  largest <- max(logs)
  if (is.finite(largest)) largest + log(sum(exp(logs - largest))) else largest
}

# Return the lower (`side` -1) or upper (`side` 1) bound of the weighted quantiles at `level`.
# Cumulative weights that differ only by rounding are a tie.
select_quantile <- function(values, level, weights, side) {
  permutation <- order(values)
  cumulative <- c(0, cumsum(rep_len(weights, length(values))[permutation]))
  target <- (level + side * 1e-14) * max(cumulative)
  c(-Inf, values[permutation], Inf)[sum(cumulative < target) + 1]
}

# Return the b that minimizes sum(weights * (y - design %*% b)^2) + sum(penalty * (b - center)^2).
# `y` may have a column for each output. The result holds NA if the minimum is not unique.
solve_least_squares <- function(y, design, weights, penalty, center) {
  prior_scales <- rep_len(sqrt(penalty), ncol(design))
  factors <- qr(rbind(design * sqrt(weights), diag(prior_scales, ncol(design))), tol = 1e-12)
  prior_rows <- prior_scales * matrix(center, ncol(design), NCOL(y))
  solution <- unname(qr.coef(factors, rbind(as.matrix(y * sqrt(weights)), prior_rows)))
  if (is.matrix(y)) solution else as.vector(solution)
}

# Return log det of each covariance matrix, or -Inf if its correlation matrix is singular.
log_determinant <- function(covariance) {
  batch_axes <- seq_len(length(dim(covariance)) - 2)
  if (length(batch_axes) > 0) return(apply(covariance, batch_axes, log_determinant))
  variances <- diag(covariance)
  if (!all(is.finite(covariance)) || any(variances <= 0)) return(-Inf)
  values <- eigen(cov2cor(covariance), symmetric = TRUE, only.values = TRUE)$values
  if (min(values) <= 1e-14 * max(values)) -Inf else sum(log(values), log(variances))
}

# Solve for one vector `right`, or for each of its rows. `square` may have a matrix for each row.
solve_rows <- function(square, right) {
  if (!is.matrix(right)) return(solve(square, right, tol = 0))
  if (is.matrix(square)) return(t(solve(square, t(right), tol = 0)))
  solve_row <- function(k) solve(matrix(square[k, , ], ncol(right)), right[k, ], tol = 0)
  matrix(vapply(seq_len(nrow(right)), solve_row, right[1, ]), nrow(right), byrow = TRUE)
}

# Return Lambert's W at exp(z), by Newton's method on its logarithm.
wright_omega <- function(z) {
  u <- ifelse(z > 1, log(pmax(z, 1)), z)
  for (step in 1:7) u <- u - (exp(u) + u - z) / (exp(u) + 1)
  exp(u)
}

# Return the w >= -1 for which w * exp(w) = z, by Newton's method.
lambert_w <- function(z) {
  w <- ifelse(z < 0, sqrt(2 + 2 * exp(1) * pmin(z, 0)) - 1, log1p(z))
  for (step in 1:14) w <- w - (w - z * exp(-w)) / (1 + w)
  w
}
