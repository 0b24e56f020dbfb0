//! Products with constant weights: convolutions and fully connected layers.

use qairn_ir::{DType, Node, TensorId};
use qairn_kernels::{
    Axis, Chain, Conv, ConvInput, ConvShape, Depthwise, Elementwise, Extent, Feed, Format, Kernel,
    LineWinograd, Operand, Panels, Strides, Window, Winograd,
};

use super::filter::Filter;
use super::method::Method;
use super::{Lowering, as_rows, matrix_shape};
use crate::fusion::Group;
use crate::link::format_of;
use crate::view::View;

/// The filter's movement over an image, given both shapes.
pub(super) fn window_of(
    window: &qairn_ir::Window<2>,
    taps: [usize; 2],
    input: &[usize],
    output: &[usize],
) -> Window {
    let [vertical, horizontal] = [0, 1].map(|axis| Axis {
        input: input[axis + 1],
        output: output[axis + 1],
        taps: taps[axis],
        // What cannot matter may be huge, and would fail the kernels' limits.
        stride: if output[axis + 1] == 1 { 1 } else { window.stride[axis] },
        dilation: if taps[axis] == 1 { 1 } else { window.dilation[axis] },
        pad: window.pad[axis][0],
    });
    Window { batch: input[0], vertical, horizontal }
}

impl<'g> Lowering<'g> {
    pub(super) fn conv(
        &mut self,
        node: &Node,
        window: &qairn_ir::Window<2>,
        groups: usize,
        group: &Group<'g>,
    ) -> Option<()> {
        let (x, weights, output) = (
            self.ty(node.inputs[0]),
            self.graph[node.inputs[1]].value()?,
            self.ty(node.outputs[0]),
        );
        let &[height, width, group_inputs, outputs] = &weights.ty.shape[..] else { return None };
        let window = window_of(window, [height, width], &x.shape, &output.shape);
        let is_depthwise = groups > 1 && group_inputs == 1 && outputs == groups;
        // A depthwise kernel multiplies 16-bit inputs whole, and a dense one a byte at a time.
        let largest_input = if is_depthwise && x.dtype == DType::U16 { 1 << 16 } else { 257 };
        let filter = self.filter(node, 3, largest_input)?;
        let (image, format) = self.image(node.inputs[0], filter.integer.is_some())?;
        let method = match groups {
            1 => Method::choose(self.isa, &window, format, group_inputs, &filter),
            _ => Method::Direct,
        };
        match method {
            _ if is_depthwise => self.depthwise(&image, format, window, &filter, group),
            Method::Direct => self.dense_conv(&image, format, window, groups, &filter, group),
            _ => self.winograd(method, &image, format, window, &filter, group),
        }
        Some(())
    }

    /// A product with a constant matrix, which is stored a column a row if `transposed`.
    pub(super) fn fully_connected(
        &mut self,
        node: &Node,
        transposed: bool,
        group: &Group<'g>,
    ) -> Option<()> {
        let weights = self.graph[node.inputs[1]].value()?;
        let filter = Filter { transposed, ..self.filter(node, usize::from(!transposed), 257)? };
        let (x, format) = self.image(node.inputs[0], filter.integer.is_some())?;
        let depth = weights.ty.shape[usize::from(transposed)];
        let rows = self.ty(node.inputs[0]).elements() / depth;
        let image = self.fitted(&x, |view| view.reshape(&[1, rows, 1, depth]));
        self.dense_conv(&image, format, Window::rows(rows), 1, &filter, group);
        Some(())
    }

    /// A tensor as it is stored if `as_codes`, and otherwise as floats.
    pub(super) fn image(&mut self, tensor: TensorId, as_codes: bool) -> Option<(View, Format)> {
        let ty = self.ty(tensor);
        let format = format_of(ty)?;
        if as_codes || format == Format::F32 {
            return Some((self.view(tensor), format));
        }
        let (codes, input) = self.rows_operand(tensor, &[1, ty.elements()])?;
        let floats = self.temporary(4, &ty.shape);
        let output =
            Operand { format: Format::F32, scale: 1.0, strides: Strides::rows(ty.elements()) };
        let chain = Chain { stages: Vec::new(), output, range: Format::F32.range(), table: None };
        self.add_step(
            Elementwise { extent: Extent::matrix(1, ty.elements()), input, chain },
            vec![codes],
            floats.clone(),
            Vec::new(),
        );
        Some((floats, Format::F32))
    }

    /// An image as evenly spaced pixels, and their spacing.
    pub(super) fn pixels(&mut self, image: &View) -> (View, usize) {
        let shape = [image.shape[..3].iter().product(), image.shape[3]];
        let pixels = self.fitted(image, |view| as_rows(view, &shape));
        let stride = pixels.matrices().row;
        (pixels, stride)
    }

    fn dense_conv(
        &mut self,
        image: &View,
        format: Format,
        mut window: Window,
        groups: usize,
        filter: &Filter,
        group: &Group<'g>,
    ) {
        let channels = image.shape[3];
        let is_planar = !image.is_dense() && image.transpose(&[0, 3, 1, 2]).is_dense();
        // Planes waste part of a word on each row of the filter, which pays only where pixels are
        // short too.
        let (pixels, input) = if is_planar && channels <= 4 && !filter.transposed {
            (image.clone(), ConvInput::Planes)
        } else {
            let (pixels, stride) = self.pixels(image);
            (pixels, ConvInput::Pixels { stride })
        };
        // Bands are whole rows, so a long signal is better staged as a tall image than as a wide
        // one.
        if window.vertical == Axis::pointwise(1) && window.taps() > 1 && channels >= 16 {
            std::mem::swap(&mut window.vertical, &mut window.horizontal);
        }
        let ending = self.ending(group, filter.values(), &matrix_shape(self.ty(group.source)));
        let outputs = filter.addends.len() / groups;
        let is_lone_row = window.output_pixels() == 1 && self.draft.is_alone;
        let shape_for = |filter: &Filter, nibbles| ConvShape {
            window,
            input,
            feed: match format {
                Format::F32 if !ConvShape::fills_pairs(input, channels / groups) => Feed::FLOATS,
                _ => Feed::new(self.isa, format, filter.symmetry(format)),
            },
            groups,
            group_inputs: channels / groups,
            panels: if is_lone_row { Panels::for_one_row } else { Panels::new }(self.isa, outputs),
            nibbles,
        };
        let narrow = is_lone_row.then(|| filter.in_nibbles()).flatten();
        let narrow = narrow.as_ref().map(|filter| (filter, shape_for(filter, true)));
        let (filter, shape) = (narrow.filter(|(_, shape)| shape.takes_nibbles()))
            .unwrap_or_else(|| (filter, shape_for(filter, false)));
        let isa = self.isa;
        let packed = self.packed(
            filter,
            (
                if input == ConvInput::Planes { "planes" } else { "pixels" },
                window,
                format,
                filter.transposed,
            ),
            |weights| shape.pack(isa, weights),
        );
        // The steps of a recurrent layer go to and fro through their weights.
        let backwards = self.read_forwards.take(&packed.buffer).is_some();
        if !backwards {
            self.read_forwards.insert(packed.buffer);
        }
        self.add_ended(vec![pixels, packed], ending, |chain| Conv::new(shape, backwards, chain));
    }

    fn winograd(
        &mut self,
        method: Method,
        image: &View,
        format: Format,
        window: Window,
        filter: &Filter,
        group: &Group<'g>,
    ) {
        let (pixels, pixel_stride) = self.pixels(image);
        let ending = self.ending(group, filter.values(), &matrix_shape(self.ty(group.source)));
        let (channels, panels) = (image.shape[3], Panels::new(self.isa, filter.addends.len()));
        let (isa, chain) = (self.isa, ending.chain.clone());
        let (packed, kernel) = if method == Method::Winograd {
            let kernel = Winograd { window, pixel_stride, format, channels, panels, chain };
            let form = ("winograd", window, format, false);
            (self.packed(filter, form, |weights| kernel.pack(isa, weights)), Kernel::from(kernel))
        } else {
            let kernel = LineWinograd { window, pixel_stride, format, channels, panels, chain };
            let form = ("line winograd", window, format, false);
            (self.packed(filter, form, |weights| kernel.pack(isa, weights)), kernel.into())
        };
        self.add_ended(vec![pixels, packed], ending, |_| kernel);
    }

    pub(super) fn depthwise(
        &mut self,
        image: &View,
        format: Format,
        window: Window,
        filter: &Filter,
        group: &Group<'g>,
    ) {
        let (pixels, pixel_stride) = self.pixels(image);
        let ending = self.ending(group, filter.values(), &matrix_shape(self.ty(group.source)));
        let panels = Panels::new(self.isa, filter.addends.len());
        let kernel = Depthwise {
            window,
            pixel_stride,
            feed: Feed::new(self.isa, format, filter.symmetry(format)),
            panels,
            chain: ending.chain.clone(),
        };
        let packed = self
            .packed(filter, ("depthwise", window, format, false), |weights| kernel.pack(weights));
        self.add_ended(vec![pixels, packed], ending, |_| kernel);
    }
}
